// Rank 1 sends rank 0 some messages, and right after the last it ends as the argument says.
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { kMessages = 5 };

static int* volatile nowhere;

static int recurse(int depth) {
  volatile int frame[64];
  frame[0] = depth;
  return recurse(depth + 1) + frame[0];  // @overflow
}

static void* overflow(void* unused) {
  recurse(0);
  return unused;
}

static void end(const char* how) {
  if (!strcmp(how, "segfault")) *nowhere = 1;  // @segfault
  if (!strcmp(how, "abort")) abort();          // @abort
  if (!strcmp(how, "sigkill")) raise(SIGKILL);
  if (!strcmp(how, "overflow")) overflow(NULL);
  if (!strcmp(how, "thread_overflow")) {
    pthread_t thread;
    pthread_create(&thread, NULL, overflow, NULL);
    pthread_join(thread, NULL);
  }
  if (!strcmp(how, "error")) {
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    int error = MPI_Send(NULL, 0, MPI_INT, 99, 0, MPI_COMM_WORLD);  // @error
    MPI_Error_class(error, &error);
    printf("%s\n", error == MPI_ERR_RANK ? "no such rank" : "another result");
  }
  if (!strcmp(how, "error") || !strcmp(how, "wait")) {
    fclose(fopen("waiting", "w"));
    while (access("go", F_OK) != 0) usleep(10000);
  }
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (rank == 1) {
    printf("sending\n");
    fflush(stdout);
  }
  MPI_Barrier(MPI_COMM_WORLD);
  for (int tag = 1; tag <= kMessages; ++tag) {
    if (rank == 0) MPI_Recv(NULL, 0, MPI_INT, 1, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank == 1) MPI_Ssend(NULL, 0, MPI_INT, 0, tag, MPI_COMM_WORLD);  // @send
  }
  if (rank == 1) end(argv[1]);
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Finalize();
  return rank == 1 && !strcmp(argv[1], "status") ? 7 : 0;
}
