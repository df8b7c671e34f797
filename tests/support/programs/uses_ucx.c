// Each rank says whether its MPI has opened one of UCX's shared-memory transports.
#include <mpi.h>
#include <stdio.h>
#include <string.h>

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int found = 0;
  char line[4096];
  FILE* maps = fopen("/proc/self/maps", "r");
  while (fgets(line, sizeof line, maps)) found |= strstr(line, "ucx_shm_posix") != NULL;
  printf("%s", found ? "ucx " : "none ");
  MPI_Finalize();
  return 0;
}
