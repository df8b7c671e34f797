// Three ranks pass messages round a ring. Then, as the argument says, ranks 0 and 2 "deadlock", or
// rank 2 has a "crash".
#include <mpi.h>
#include <stdio.h>
#include <string.h>

enum { kRounds = 5, kBytes = 1000, kFillers = 5000 };

static int* volatile nowhere;

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  static char out[kBytes];
  static char in[kBytes];
  for (int i = 0; i < kFillers; ++i) {  // So that a dump takes many packets.
    MPI_Sendrecv(out, i % kBytes, MPI_CHAR, 0, 0, in, kBytes, MPI_CHAR, 0, 0, MPI_COMM_SELF,
                 MPI_STATUS_IGNORE);
  }
  // Each sends more than the one before, so that no two pairs can be mistaken for each other.
  for (int round = 0; round < kRounds * 3; ++round) {
    const int next = (rank + 1) % 3;
    const int previous = (rank + 2) % 3;
    MPI_Sendrecv(out, kBytes, MPI_CHAR, round < kRounds * (rank + 1) ? next : MPI_PROC_NULL, 1, in,
                 kBytes, MPI_CHAR, round < kRounds * (previous + 1) ? previous : MPI_PROC_NULL, 1,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 2 && !strcmp(argv[1], "crash")) *nowhere = 1;  // @crash
  puts("ready");
  fflush(stdout);
  if (rank != 1) {
    MPI_Recv(in, 1, MPI_CHAR, 2 - rank, 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE);  // @wait
  }
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Finalize();
}
