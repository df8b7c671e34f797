// Usage: exchanges MESSAGES
// Messages to itself, slowly enough for a trace to keep them all.
#include <mpi.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char** argv) {
  const long messages = strtol(argv[1], NULL, 10);
  long received;
  MPI_Request request;
  MPI_Init(&argc, &argv);
  for (long i = 0; i < messages; ++i) {
    MPI_Irecv(&received, 1, MPI_LONG, 0, 0, MPI_COMM_WORLD, &request);
    MPI_Send(&i, 1, MPI_LONG, 0, 0, MPI_COMM_WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (i % 1000 == 0) usleep(2000);
  }
  return MPI_Finalize();
}
