// Ranks 0 and 1 pass messages of 1 B to 1 MiB back and forth, 10 times for each size. Each
// size is a region.
#include <mpi.h>
#include <stdio.h>
#include <uctrace.h>

enum { kLargest = 1 << 20, kRounds = 10 };

static char buffer[kLargest];

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  for (int bytes = 1; bytes <= kLargest && rank < 2; bytes *= 2) {
    char label[32];
    snprintf(label, sizeof label, "%d bytes", bytes);
    uctrace_begin(label);
    for (int round = 0; round < kRounds; ++round) {
      if (round % 2 == rank) {
        MPI_Send(buffer, bytes, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD);
      } else {
        MPI_Recv(buffer, bytes, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
      }
    }
    uctrace_end(label);
  }
  MPI_Finalize();
  return 0;
}
