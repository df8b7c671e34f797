#define OMPI_SKIP_MPICXX
#define MPICH_SKIP_MPICXX
#include <mpi.h>

int main() {
  const int counts[] = {1, 1};
  const int offsets[] = {0, 1};
  const int outgoing[4] = {};
  int incoming[4];
  int rank = 0;
  MPI_Request request;
  MPI_Init(nullptr, nullptr);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Irecv(incoming, 4, MPI_INT, 1 - rank, 5, MPI_COMM_WORLD, &request);
  [&] { MPI_Send(outgoing, 4, MPI_INT, 1 - rank, 5, MPI_COMM_WORLD); }();  // @send
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  MPI_Allgatherv(outgoing, 1, MPI_INT, incoming, counts, offsets, MPI_INT, MPI_COMM_WORLD);
  MPI_Comm_set_name(MPI_COMM_WORLD, "everyone");
  return MPI_Finalize();
}
