// Its constructor waits for a thread that calls MPI, while dlopen holds the loader's lock.
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>

static void* Count(void* ranks) {
  MPI_Allreduce(MPI_IN_PLACE, ranks, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  return NULL;
}

__attribute__((constructor)) static void Start(void) {
  int ranks = 1;
  pthread_t thread;
  if (pthread_create(&thread, NULL, Count, &ranks) == 0) pthread_join(thread, NULL);
  printf("loaded in %d\n", ranks);
}
