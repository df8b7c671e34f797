// A job's beginnings: worlds early|leave|spawn|child|plain faulty|sound.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const int faulty = strcmp(argv[2], "faulty") == 0;
  int rank = 0;
  int size = 0;
  if (faulty && strcmp(argv[1], "early") == 0) {
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);  // early
  }
  if (faulty && strcmp(argv[1], "leave") == 0) exit(4);  // leave
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  MPI_Comm others = MPI_COMM_WORLD;
  if (strcmp(argv[1], "spawn") == 0) {
    char* arguments[] = {"child", argv[2], NULL};
    MPI_Comm_spawn(argv[0], arguments, 2, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &others,
                   MPI_ERRCODES_IGNORE);
  } else if (strcmp(argv[1], "child") == 0) {
    MPI_Comm_get_parent(&others);
    if (faulty && rank == 1) abort();  // child
  }
  MPI_Barrier(others);
  if (others != MPI_COMM_WORLD) MPI_Comm_disconnect(&others);
  return MPI_Finalize();
}
