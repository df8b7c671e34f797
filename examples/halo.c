// A halo exchange with a bug for uctrace to find: ranks 0 and 1 both send before they receive. That
// works while MPI buffers the messages, and hangs once they have grown too large for it.
#include <mpi.h>
#include <stdio.h>

enum { kMostCells = 1 << 19 };

static double edge[kMostCells], ghost[kMostCells];

static void exchange(int partner, int cells) {
  MPI_Send(edge, cells, MPI_DOUBLE, partner, 0, MPI_COMM_WORLD);
  MPI_Recv(ghost, cells, MPI_DOUBLE, partner, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  const int sizes[] = {1, 8, kMostCells};
  for (int level = 0; level < 3; ++level) {
    if (rank == 0) printf("exchanging %d cells\n", sizes[level]);
    if (rank < 2) exchange(1 - rank, sizes[level]);
    MPI_Barrier(MPI_COMM_WORLD);
  }
  MPI_Finalize();
  return 0;
}
