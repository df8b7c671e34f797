// Usage: paced MESSAGES_PER_SECOND SECONDS
// Each rank sends 8 bytes to itself at that pace. Rank 0 prints how long it took, in seconds.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { kBatch = 100 };

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const long rate = strtol(argv[1], NULL, 10);
  const long messages = rate * strtol(argv[2], NULL, 10);
  int rank = 0;
  MPI_Init(NULL, NULL);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  const double start = now();
  for (long sent = 0; sent < messages; ++sent) {
    for (double early = 1; sent % kBatch == 0 && early > 0;) {
      early = start + (double)sent / (double)rate - now();
      if (early > 1e-3) nanosleep(&(struct timespec){0, 1000000}, NULL);
    }
    long received = 0;
    MPI_Send(&sent, 1, MPI_LONG, rank, 0, MPI_COMM_WORLD);
    MPI_Recv(&received, 1, MPI_LONG, rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }
  if (rank == 0) printf("%.2f\n", now() - start);
  MPI_Finalize();
  return 0;
}
