// Heat spreading along a rod that is split among the ranks, with a bug for uctrace to find: the
// last rank writes its first checkpoint through a buffer that only the other ranks have allocated.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { kCells = 1000, kSteps = 200, kCheckpointStep = 100 };

static void exchange_halo(double* rod, int left, int right) {
  MPI_Sendrecv(&rod[1], 1, MPI_DOUBLE, left, 0, &rod[kCells + 1], 1, MPI_DOUBLE, right, 0,
               MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPI_Sendrecv(&rod[kCells], 1, MPI_DOUBLE, right, 1, &rod[0], 1, MPI_DOUBLE, left, 1,
               MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static double diffuse(double* rod) {
  double heat = 0;
  for (int i = 1; i <= kCells; ++i) {
    rod[i] += 0.25 * (rod[i - 1] - 2 * rod[i] + rod[i + 1]);
    heat += rod[i];
  }
  return heat;
}

static void save_checkpoint(double* checkpoint, const double* rod) {
  for (int i = 0; i < kCells; ++i) {
    checkpoint[i] = rod[i + 1];  // @bug
  }
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank, size;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  const int left = rank > 0 ? rank - 1 : MPI_PROC_NULL;
  const int right = rank < size - 1 ? rank + 1 : MPI_PROC_NULL;

  static double rod[kCells + 2];
  if (rank == 0) rod[0] = 100;
  double* checkpoint = right != MPI_PROC_NULL ? malloc(kCells * sizeof(double)) : NULL;

  for (int step = 1; step <= kSteps; ++step) {
    exchange_halo(rod, left, right);
    double heat = diffuse(rod);
    if (step == kCheckpointStep) save_checkpoint(checkpoint, rod);
    MPI_Allreduce(MPI_IN_PLACE, &heat, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0 && step % 25 == 0) printf("step %d: heat %.1f\n", step, heat);
  }

  free(checkpoint);
  MPI_Finalize();
  return 0;
}
