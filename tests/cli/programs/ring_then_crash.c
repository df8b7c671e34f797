// Passes messages round a ring in three ways, each with a tag of its own. Then rank 1 crashes.
#include <mpi.h>
#include <signal.h>

int main(int argc, char** argv) {
  int rank;
  int size;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  const int next = (rank + 1) % size;
  const int previous = (rank + size - 1) % size;
  int got;
  for (int tag = 0; tag < 12; tag += 3) {
    MPI_Request request;
    MPI_Sendrecv(&rank, 1, MPI_INT, next, tag, &got, 1, MPI_INT, previous, tag, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    MPI_Irecv(&got, 1, MPI_INT, MPI_ANY_SOURCE, tag + 1, MPI_COMM_WORLD, &request);
    MPI_Send(&rank, 1, MPI_INT, previous, tag + 1, MPI_COMM_WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Isend(&rank, 1, MPI_INT, next, tag + 2, MPI_COMM_WORLD, &request);
    MPI_Recv(&got, 1, MPI_INT, previous, MPI_ANY_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Allreduce(&rank, &got, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  }
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 1) raise(SIGSEGV);
  MPI_Barrier(MPI_COMM_WORLD);
  return MPI_Finalize();
}
