#include <setjmp.h>

#include "modes.h"

static void bad_rank(void) {
  MPI_Send(out, 3, MPI_INT, 99, 7, WORLD);  // @bad_rank
}

static void truncated(void) {
  MPI_Request request;
  MPI_Isend(out, 100, MPI_INT, 0, 1, WORLD, &request);
  MPI_Recv(in, 60, MPI_INT, 0, 1, WORLD, MPI_STATUS_IGNORE);  // @truncated
}

static void truncated_in_wait(void) {
  MPI_Request all[4];
  MPI_Irecv(in, 100, MPI_INT, 0, 1, WORLD, &all[0]);
  MPI_Irecv(in + 400, 60, MPI_INT, 0, 2, WORLD, &all[1]);
  MPI_Isend(out, 100, MPI_INT, 0, 1, WORLD, &all[2]);
  MPI_Isend(out, 100, MPI_INT, 0, 2, WORLD, &all[3]);
  MPI_Waitall(4, all, MPI_STATUSES_IGNORE);  // @waitall
}

static void bad_rank_with_threads(void) { bad_rank(); }

static void returned(void) {
  MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
  for (int i = 0; i < 100; ++i) bad_rank();
  MPI_Barrier(WORLD);
}

static jmp_buf escape;

static void Jump(MPI_Comm* comm, int* code, ...) {
  (void)comm;
  longjmp(escape, *code);
}

static void jumped(void) {
  MPI_Errhandler handler;
  MPI_Comm_create_errhandler(Jump, &handler);
  MPI_Comm_set_errhandler(WORLD, handler);
  if (setjmp(escape) == 0) bad_rank();
  MPI_Barrier(WORLD);
}

static void unwrapped(void) {
  MPI_Comm_size(MPI_COMM_NULL, &size);  // @unwrapped
  MPI_Barrier(WORLD);
}

static void aborted(void) {
  MPI_Abort(WORLD, 9);  // @abort
}

int main(int argc, char** argv) {
  const struct Mode modes[] = {MODE(bad_rank),
                               MODE(truncated),
                               MODE(truncated_in_wait),
                               MODE(bad_rank_with_threads),
                               MODE(returned),
                               MODE(jumped),
                               MODE(aborted),
                               MODE(unwrapped),
                               {0}};
  return RunMode(argc, argv, modes);
}
