// fragile CASE faulty|sound: jobs that end well, and when faulty would not with larger messages or
// with another library.
#include "cases.h"

#define IGNORE MPI_STATUS_IGNORE

enum { kSteps = 20000 };  // More than a ring holds.

static void ring(void) {
  const int next = (rank + 1) % size;
  const int previous = (rank + size - 1) % size;
  const int sends_first = faulty || rank > 0;
  for (int step = 0; step < 10; ++step) {
    if (sends_first) MPI_Send(out, 1, MPI_INT, next, step, WORLD);  // ring: 0 1 2
    MPI_Recv(in, 1, MPI_INT, MPI_ANY_SOURCE, step, WORLD, IGNORE);
    if (!sends_first) MPI_Send(out, 1, MPI_INT, next, step, WORLD);
    MPI_Sendrecv(out, 1, MPI_INT, previous, 99, in, 1, MPI_INT, next, 99, WORLD, IGNORE);
  }
}

static void pair_after_many_messages(void) {
  for (int step = 0; step < kSteps; ++step) {
    MPI_Sendrecv(out, 1, MPI_INT, rank, 0, in, 1, MPI_INT, rank, 0, WORLD, IGNORE);
  }
  for (int step = 0; step < 3 && rank < 2; ++step) {
    MPI_Request request;
    if (!faulty) MPI_Irecv(in, 1, MPI_INT, 1 - rank, 0, WORLD, &request);
    MPI_Send(out, 1, MPI_INT, 1 - rank, 0, WORLD);  // pair_after_many_messages: 0 1
    if (faulty) MPI_Irecv(in, 1, MPI_INT, 1 - rank, 0, WORLD, &request);
    MPI_Wait(&request, IGNORE);
  }
}

// The sound twin waits for the previous step's send, and first for none.
static void waits_for_isend(void) {
  MPI_Request requests[2] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};
  for (int step = 0; step < 6 && rank < 2; ++step) {
    MPI_Isend(out, 1, MPI_INT, 1 - rank, 0, WORLD, &requests[step % 2]);  // waits_for_isend: 0 1
    MPI_Wait(&requests[(step + !faulty) % 2], IGNORE);
    MPI_Recv(in, 1, MPI_INT, 1 - rank, 0, WORLD, IGNORE);
  }
  if (!faulty) MPI_Wait(&requests[1], IGNORE);
}

static void persistent(void) {
  MPI_Request send;
  if (rank == 2) return;
  MPI_Send_init(out, 1, MPI_INT, 1 - rank, 0, WORLD, &send);
  for (int step = 0; step < 3; ++step) {
    MPI_Start(&send);  // persistent: 0 1
    if (faulty) MPI_Wait(&send, IGNORE);
    MPI_Recv(in, 1, MPI_INT, 1 - rank, 0, WORLD, IGNORE);
    if (!faulty) MPI_Wait(&send, IGNORE);
  }
  MPI_Request_free(&send);
}

static void tags_out_of_order(void) {
  for (int tag = 1; tag <= 2; ++tag) {
    if (rank == 0) MPI_Send(out, 1, MPI_INT, 1, tag, WORLD);  // tags_out_of_order: 0
    if (rank == 1) MPI_Recv(in, 1, MPI_INT, 0, faulty ? 3 - tag : tag, WORLD, IGNORE);
  }
}

static void across_a_barrier(void) {
  MPI_Buffer_attach(large, 4096);
  if (rank == 0 && faulty) MPI_Send(out, 1, MPI_INT, 2, 0, WORLD);  // across_a_barrier: 0
  if (rank == 0 && !faulty) MPI_Bsend(out, 1, MPI_INT, 2, 0, WORLD);
  if (rank == 0) MPI_Send(out, 0, MPI_INT, 1, 0, WORLD);
  MPI_Barrier(WORLD);  // across_a_barrier: 2
  if (rank > 0) MPI_Recv(in, 1, MPI_INT, 0, 0, WORLD, IGNORE);
}

static MPI_Comm Duplicate(void) {
  MPI_Comm comm;
  MPI_Comm_dup(WORLD, &comm);
  return comm;
}

static void only_the_root(void) {
  const MPI_Comm comm = Duplicate();
  if (rank == 0 || !faulty) MPI_Bcast(out, 1, MPI_INT, 0, comm);  // only_the_root: 0
  MPI_Bcast(out, 1, MPI_INT, 0, comm);
}

static void never_completed(void) {
  MPI_Request request;
  MPI_Ibcast(out, 1, MPI_INT, 1, Duplicate(), &request);  // never_completed: 2
  if (rank != 2 || !faulty) MPI_Wait(&request, IGNORE);
}

int main(int argc, char** argv) {
  static const Case cases[] = {
      CASE(ring),          CASE(pair_after_many_messages), CASE(waits_for_isend),
      CASE(persistent),    CASE(tags_out_of_order),        CASE(across_a_barrier),
      CASE(only_the_root), CASE(never_completed)};
  return RUN_CASES(cases);
}
