// A serial program that uses MPI or UCX if they are there.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>

extern int MPI_Init(int*, char***) __attribute__((weak));
extern int MPI_Initialized(int*) __attribute__((weak));
extern void mpi_barrier_(int*, int*) __attribute__((weak));

int main(void) {
  printf("error %d\n", dlerror() != NULL);
  printf("weak %d %d %d\n", MPI_Init != NULL, MPI_Initialized != NULL, mpi_barrier_ != NULL);
  const char* names[] = {"MPI_Init", "PMPI_Send", "mpi_init_", "ucp_init_version", "uct_md_open"};
  for (int i = 0; i < 5; ++i) printf("%s %d\n", names[i], dlsym(RTLD_DEFAULT, names[i]) != NULL);
  return 0;
}
