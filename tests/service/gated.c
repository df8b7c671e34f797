// Works until the file "go" appears. Then, with the argument "crash", rank 1 does so.
#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static int* volatile nowhere;

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 0) {
    FILE* file = fopen("pid", "w");
    fprintf(file, "%d\n", getpid());
    fclose(file);
  }
  for (int go = 0; !go; usleep(100000)) {
    go = access("go", F_OK) == 0;
    MPI_Allreduce(MPI_IN_PLACE, &go, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
  }
  if (rank == 1 && argc > 1 && !strcmp(argv[1], "crash")) *nowhere = 1;  // @crash
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Finalize();
  return 0;
}
