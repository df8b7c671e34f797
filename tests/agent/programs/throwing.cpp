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
  try {
    MPI_Send(nullptr, 0, MPI_INT, 99, 0, MPI_COMM_WORLD);
  } catch (const std::exception& error) {
    std::puts(error.what());
  }
  MPI_Barrier(MPI_COMM_WORLD);
  return MPI_Finalize();
}
