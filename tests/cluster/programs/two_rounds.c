// Three ranks each exchange a message with each other, say "ready", and do so again once the file
// argv[1] exists.
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

enum { kRanks = 3 };

static void Exchange(int rank) {
  for (int peer = 0; peer < kRanks; ++peer) {
    if (peer != rank) MPI_Send(&rank, 1, MPI_INT, peer, 0, MPI_COMM_WORLD);
  }
  for (int peer = 0; peer < kRanks; ++peer) {
    int got;
    if (peer != rank) MPI_Recv(&got, 1, MPI_INT, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  Exchange(rank);
  MPI_Barrier(MPI_COMM_WORLD);
  puts("ready");
  fflush(stdout);
  while (access(argv[1], F_OK) != 0) usleep(10000);
  Exchange(rank);
  MPI_Finalize();
}
