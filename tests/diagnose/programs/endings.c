// Ways in which one of three ranks ends a job, or merely looks as if it might.
#include <signal.h>

#include "tests/diagnose/programs/cases.h"

#define IGNORE MPI_STATUS_IGNORE

static void truncation(void) {
  if (rank == 0) MPI_Send(out, 4, MPI_INT, 2, 5, WORLD);                  // truncation: 0
  if (rank == 2) MPI_Recv(in, 4 - faulty, MPI_INT, 0, 5, WORLD, IGNORE);  // truncation: 2
}

static void truncated_request(void) {
  MPI_Request requests[2];
  if (rank != 1) {
    MPI_Send(out, rank == 2 ? 4 : 1, MPI_INT, 1, rank, WORLD);  // truncated_request: 2
    return;
  }
  const int room = 4 - faulty;
  MPI_Irecv(large, 1, MPI_INT, 0, 0, WORLD, &requests[0]);
  MPI_Irecv(in, room, MPI_INT, MPI_ANY_SOURCE, 2, WORLD, &requests[1]);  // truncated_request: 1
  MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);                         // truncated_request: 1
}

static void bad_rank(void) {
  const int peer = faulty ? size : MPI_PROC_NULL;
  if (rank == 1) MPI_Send(out, 1, MPI_INT, peer, 0, WORLD);  // bad_rank: 1
}

// The agent does not wrap this call.
static void null_comm(void) {
  MPI_Comm comm = faulty && rank == 1 ? MPI_COMM_NULL : WORLD;
  MPI_Comm_size(comm, &size);  // null_comm: 1
  MPI_Barrier(WORLD);
}

static void SendUnharmed(int* result) {
  MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
  const int count = faulty && rank == 1 ? -1 : 1;
  *result = MPI_Send(out, count, MPI_INT, MPI_PROC_NULL, 0, WORLD);  // ignored_error: 1
}

static void ignored_error(void) {
  int result;
  SendUnharmed(&result);
}

static void checked_error(void) {
  int result;
  SendUnharmed(&result);
  if (result != MPI_SUCCESS) MPI_Abort(WORLD, 4);  // checked_error: 1
}

static void too_late(void) {
  if (!faulty) return;
  MPI_Finalize();
  if (rank == 1) MPI_Barrier(WORLD);  // too_late: 1
  exit(0);
}

static void null_pointer(void) {
  volatile int* cell = faulty && rank == 2 ? NULL : in;
  *cell = 1;  // null_pointer: 2
}

static void bad_buffer(void) {
  const void* buffer = faulty ? (void*)64 : out;
  if (rank == 0) MPI_Send(buffer, 4, MPI_INT, 1, 0, WORLD);  // bad_buffer: 0
  if (rank == 1) MPI_Recv(in, 4, MPI_INT, 0, 0, WORLD, IGNORE);
}

static void aborts(void) {
  if (faulty && rank == 1) abort();  // aborts: 1
}

static void exits(void) {
  if (faulty && rank == 1) exit(3);  // exits: 1
}

static void gives_up(void) {
  if (faulty && rank == 2) MPI_Abort(WORLD, 7);  // gives_up: 2
}

static void one_is_killed(void) {
  MPI_Barrier(WORLD);  // one_is_killed: 1
  if (faulty && rank == 1) raise(SIGKILL);
}

// It works until it is killed.
static void overtime(void) {
  for (int step = 0; faulty || step < 10; ++step) {
    MPI_Barrier(WORLD);
    if (step == 5 && rank == 0) {
      puts("working");
      fflush(stdout);
    }
  }
}

// Rank 1 stays away until the file "go" exists.
static void pauses(void) {
  while (faulty && rank == 1 && access("go", F_OK) != 0) usleep(10000);  // pauses: 1
}

int main(int argc, char** argv) {
  const Case cases[] = {
      CASE(truncation),    CASE(truncated_request),
      CASE(bad_rank),      CASE(ignored_error),
      CASE(checked_error), CASE(too_late),
      CASE(null_pointer),  CASE(bad_buffer),
      CASE(aborts),        CASE(exits),
      CASE(gives_up),      CASE(one_is_killed),
      CASE(overtime),      CASE(pauses),
      CASE(null_comm),
  };
  return RUN_CASES(cases);
}
