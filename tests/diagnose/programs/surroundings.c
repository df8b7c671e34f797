// surroundings [RANKS NAME=VALUE]...: passes a block around a ring, after each rank whose digit is
// in RANKS has set the variable. The name "cpu" binds it to the VALUEth CPU that it may use.
#define _GNU_SOURCE
#include <mpi.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

static void bind_to(int place) {
  cpu_set_t allowed, chosen;
  sched_getaffinity(0, sizeof allowed, &allowed);
  CPU_ZERO(&chosen);
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &allowed) && place-- == 0) CPU_SET(cpu, &chosen);
  }
  if (sched_setaffinity(0, sizeof chosen, &chosen) != 0) abort();
}

int main(int argc, char** argv) {
  const char* claimed = getenv("PMI_RANK") ? getenv("PMI_RANK") : getenv("OMPI_COMM_WORLD_RANK");
  for (int i = 1; i + 1 < argc; i += 2) {
    if (!strchr(argv[i], claimed[0])) continue;
    if (!strncmp(argv[i + 1], "cpu=", 4)) {
      bind_to((int)strtol(argv[i + 1] + 4, NULL, 10));
    } else {
      putenv(argv[i + 1]);
    }
  }
  int rank, size;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  static char block[1 << 18];
  for (int step = 0; step < 4; ++step) {
    MPI_Sendrecv_replace(block, sizeof block, MPI_CHAR, (rank + 1) % size, 0,
                         (rank + size - 1) % size, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }
  MPI_Barrier(MPI_COMM_WORLD);
  return MPI_Finalize();
}
