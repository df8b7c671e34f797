// A rank sends itself a message with each tag below the argument, and then one more with tag 0.
#include <mpi.h>
#include <stdlib.h>

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  const int tags = (int)strtol(argv[1], NULL, 10);
  for (int i = 0; i <= tags; ++i) {
    MPI_Sendrecv(NULL, 0, MPI_BYTE, 0, i % tags, NULL, 0, MPI_BYTE, 0, i % tags, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
  }
  MPI_Finalize();
  return 0;
}
