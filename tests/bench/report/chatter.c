// chatter MESSAGES: two ranks exchange so many messages of varying sizes, and a sum now and then.
#include <mpi.h>
#include <stdlib.h>

enum { kLargest = 2048, kBatch = 16 };

int main(int argc, char** argv) {
  static char out[kLargest], in[kBatch][kLargest];
  int rank;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  unsigned noise = rank;
  for (long left = strtol(argv[1], NULL, 10); left > 0; left -= 2L * kBatch) {
    MPI_Request requests[kBatch];
    for (int i = 0; i < kBatch; ++i) {
      MPI_Irecv(in[i], kLargest, MPI_CHAR, 1 - rank, i, MPI_COMM_WORLD, &requests[i]);
    }
    for (int i = 0; i < kBatch; ++i) {
      noise = noise * 1664525 + 1013904223;
      MPI_Send(out, (int)(noise >> 21), MPI_CHAR, 1 - rank, i, MPI_COMM_WORLD);
    }
    MPI_Status statuses[kBatch];
    MPI_Waitall(kBatch, requests, statuses);
    MPI_Allreduce(MPI_IN_PLACE, &noise, 1, MPI_UNSIGNED, MPI_BXOR, MPI_COMM_WORLD);
    noise += (unsigned)left + rank;
  }
  return MPI_Finalize();
}
