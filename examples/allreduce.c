// Sums so many doubles as the argument says over all ranks, 20 times.
#include <mpi.h>
#include <stdlib.h>

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  const int count = argc > 1 ? (int)strtol(argv[1], NULL, 10) : 1;
  double* values = calloc(count, sizeof *values);
  if (values == NULL) MPI_Abort(MPI_COMM_WORLD, 1);
  for (int round = 0; round < 20; ++round) {
    MPI_Allreduce(MPI_IN_PLACE, values, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  }
  free(values);
  MPI_Finalize();
  return 0;
}
