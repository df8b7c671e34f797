// Two ranks that annotate from before MPI_Init, and then do what the argument names.
#include <mpi.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "recorder/uctrace.h"

static int* volatile nowhere;

static void add(void* in, void* sum, int* count, MPI_Datatype* type) {
  uctrace_point("inside MPI", *count);
  *(int*)sum += *(int*)in;
}

static void* help(void* unused) {
  uctrace_point("helper", 1);
  return NULL;
}

static void work(int rank) {
  pthread_t helper;
  pthread_create(&helper, NULL, help, NULL);
  pthread_join(helper, NULL);
  MPI_Op op;
  MPI_Op_create(add, 1, &op);
  for (int i = 0; i < 50; ++i) {
    int value = i;
    uctrace_begin("exchange");
    if (rank == 0) MPI_Send(&value, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
    if (rank == 1) MPI_Recv(&value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    uctrace_end("exchange");
  }
  MPI_Allreduce(MPI_IN_PLACE, &rank, 1, MPI_INT, op, MPI_COMM_WORLD);
  MPI_Op_free(&op);
  // Many times what a ring holds.
  for (int i = 0; i < 100000; ++i) uctrace_point("filler", i);
}

static void poll_in_vain(int rank) {
  for (int found = 0; !found;) {
    MPI_Iprobe(1 - rank, 0, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
    uctrace_point("polled", 1);
  }
}

static void stay_away(void) {
  uctrace_object* notes = uctrace_text_object("notes", 0, 0);
  for (uctrace_begin("solve");; usleep(1000)) {
    uctrace_point("residual", 1);
    uctrace_print(notes, "not yet");
  }
}

int main(int argc, char** argv) {
  uctrace_begin("main");
  if (!strcmp(argv[1], "tool")) return 3;
  MPI_Init(&argc, &argv);
  int rank;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Barrier(MPI_COMM_WORLD);
  if (!strcmp(argv[1], "work")) work(rank);
  if (!strcmp(argv[1], "poll")) poll_in_vain(rank);
  if (!strcmp(argv[1], "absent") && rank == 1) stay_away();
  if (!strcmp(argv[1], "crash") && rank == 1) *nowhere = 1;  // @crash
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Finalize();
  uctrace_end("main");
  return 0;
}
