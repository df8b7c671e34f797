#define OMPI_SKIP_MPICXX
#define MPICH_SKIP_MPICXX
#include <mpi.h>

#include <cstdio>
#include <stdexcept>

static void Throw(MPI_Comm*, int*, ...) { throw std::runtime_error("thrown"); }

int main() {
  MPI_Init(nullptr, nullptr);
  MPI_Errhandler handler;
  MPI_Comm_create_errhandler(Throw, &handler);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
  for (int value = 0; value < 2; ++value) {
    try {
      if (value == 0) MPI_Send(&value, 1, MPI_INT, 99, 0, MPI_COMM_WORLD);
      MPI_Recv(&value, 1, MPI_INT, 99, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    } catch (const std::exception& error) {
      std::puts(error.what());
    }
  }
  MPI_Barrier(MPI_COMM_WORLD);
  return MPI_Finalize();
}
