// Usage: job healthy|slow|crash|deadlock|busy
// The last two never end. Rank 0 prints "under way" once all ranks have talked.
#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static int* volatile nowhere;

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank;
  int size;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  const int last = size - 1;
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 0) puts("under way");
  fflush(stdout);
  if (!strcmp(argv[1], "crash") && rank == last) *nowhere = 1;  // @crash
  if (!strcmp(argv[1], "deadlock") && (rank == 0 || rank == last)) {
    MPI_Recv(NULL, 0, MPI_INT, last - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);  // @deadlock
  }
  if (!strcmp(argv[1], "slow") && rank == last) sleep(12);
  while (!strcmp(argv[1], "busy")) {
    usleep(100000);
    MPI_Barrier(MPI_COMM_WORLD);
  }
  MPI_Barrier(MPI_COMM_WORLD);
  return MPI_Finalize();
}
