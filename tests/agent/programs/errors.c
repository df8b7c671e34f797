#include <setjmp.h>
#include <unistd.h>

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

static void Call(MPI_Comm* comm, int* code, ...) {
  (void)comm;
  (void)code;
  MPI_Barrier(MPI_COMM_SELF);
}

static void UseHandler(MPI_Comm_errhandler_function* function) {
  MPI_Errhandler handler;
  MPI_Comm_create_errhandler(function, &handler);
  MPI_Comm_set_errhandler(WORLD, handler);
  MPI_Comm_set_errhandler(MPI_COMM_SELF, handler);
}

static void jumped(void) {
  UseHandler(Jump);
  if (setjmp(escape) == 0) bad_rank();
  MPI_Barrier(WORLD);
}

static void FailInEachWay(void) {
  static MPI_Request request, sent;
  if (setjmp(escape) == 0) bad_rank();
  if (setjmp(escape) == 0) MPI_Isend(out, 3, MPI_INT, 99, 7, WORLD, &request);
  if (setjmp(escape) == 0) MPI_Recv(in, 3, MPI_INT, 99, 7, WORLD, MPI_STATUS_IGNORE);
  if (setjmp(escape) == 0) MPI_Irecv(in, 3, MPI_INT, 99, 7, WORLD, &request);
  if (setjmp(escape) == 0) {
    MPI_Sendrecv(out, 3, MPI_INT, 99, 7, in, 3, MPI_INT, 99, 7, WORLD, MPI_STATUS_IGNORE);
  }
  MPI_Irecv(in, 60, MPI_INT, 0, 1, WORLD, &request);
  MPI_Isend(out, 100, MPI_INT, 0, 1, WORLD, &sent);
  if (setjmp(escape) == 0) MPI_Wait(&request, MPI_STATUS_IGNORE);
  MPI_Wait(&sent, MPI_STATUS_IGNORE);
}

static void all_jumped(void) {
  UseHandler(Jump);
  FailInEachWay();
}

static void one_of_many_with_calls(void) {
  enum { kMany = 5 };
  int rooms[kMany][2];
  const int pair[2] = {0};
  MPI_Request requests[kMany];
  MPI_Status statuses[kMany];
  UseHandler(Call);
  for (int i = 0; i < kMany; ++i)
    MPI_Irecv(rooms[i], i + 1 < kMany ? 2 : 1, MPI_INT, 0, 3, WORLD, &requests[i]);
  for (int i = 0; i < kMany; ++i) MPI_Send(pair, 2, MPI_INT, 0, 3, WORLD);
  MPI_Waitall(kMany, requests, statuses);
}

static void all_with_calls(void) {
  UseHandler(Call);
  FailInEachWay();
}

// The message comes while the test is being repeated.
static void truncated_in_poll(void) {
  if (rank == 1) {
    usleep(100000);
    MPI_Send(out, 100, MPI_INT, 0, 2, WORLD);
    MPI_Barrier(WORLD);  // Open MPI 4's launcher may deadlock if a rank is killed in MPI_Finalize.
    return;
  }
  MPI_Request request;
  MPI_Irecv(in, 60, MPI_INT, 1, 2, WORLD, &request);
  for (int found = 0; !found;) MPI_Test(&request, &found, MPI_STATUS_IGNORE);  // @test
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
                               MODE(all_jumped),
                               MODE(all_with_calls),
                               MODE(one_of_many_with_calls),
                               MODE(truncated_in_poll),
                               MODE(aborted),
                               MODE(unwrapped),
                               {0}};
  return RunMode(argc, argv, modes);
}
