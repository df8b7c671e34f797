// Deadlocks at the end of runs that make the tables grow or turn over. Where it can, a rank talks
// to itself, which takes no longer on a crowded machine.
#include <pthread.h>

#include "cases.h"

static void ToSelf(MPI_Comm comm, int tag) {
  int data[2] = {0};
  MPI_Sendrecv(data, 1, MPI_INT, 0, tag, data + 1, 1, MPI_INT, 0, tag, comm, MPI_STATUS_IGNORE);
}

// The oldest message of all is never received.
static void many_tags(void) {
  enum { kSteps = 7000 };
  if (rank == 2) return;
  if (rank == 0) Send(1, 30000);
  for (int step = 0; step < kSteps; ++step) Send(1 - rank, step);
  for (int step = 0; step < kSteps; ++step) {
    MPI_Recv(in, 1, MPI_INT, 1 - rank, step, WORLD, MPI_STATUS_IGNORE);
  }
  MPI_Send(large, sizeof large, MPI_BYTE, 1 - rank, kSteps, WORLD);  // many_tags: 0 1
}

static void freed_comms(void) {
  for (int i = 0; rank < 2 && i < 20000; ++i) {
    MPI_Comm copy;
    MPI_Comm_dup(MPI_COMM_SELF, &copy);
    ToSelf(copy, 0);
    MPI_Barrier(copy);
    MPI_Comm_free(&copy);
  }
  MPI_Comm last;
  MPI_Comm_dup(WORLD, &last);
  if (rank < 2) MPI_Ssend(out, 1, MPI_INT, 1 - rank, 0, last);  // freed_comms: 0 1
}

static void awaited_on_freed(void) {
  MPI_Comm first;
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Comm_dup(WORLD, &first);
  if (rank < 2) MPI_Irecv(in, 1, MPI_INT, 1 - rank, 7, first, &request);
  MPI_Comm_free(&first);
  for (int i = 0; i < 300; ++i) {
    MPI_Comm copy;
    MPI_Comm_dup(MPI_COMM_SELF, &copy);
    MPI_Comm_free(&copy);
  }
  MPI_Wait(&request, MPI_STATUS_IGNORE);  // awaited_on_freed: 0 1
}

// The receive of tag 1 has taken its message, which is therefore no near miss.
static void freed_receive(void) {
  if (rank == 2) return;
  MPI_Request request;
  MPI_Irecv(in, 1, MPI_INT, 1 - rank, 1, WORLD, &request);
  MPI_Request_free(&request);
  Send(1 - rank, 1);
  MPI_Recv(in + 1, 1, MPI_INT, 1 - rank, 2, WORLD, MPI_STATUS_IGNORE);  // freed_receive: 0 1
}

static void live_comms(void) {
#ifdef MPICH
  enum { kLive = 2000 };  // It has 2,048 context ids.
#else
  enum { kLive = 10000 };
#endif
  for (int i = 0; rank < 2 && i < kLive; ++i) {
    MPI_Comm copy;
    MPI_Comm_dup(MPI_COMM_SELF, &copy);
    ToSelf(copy, 0);
  }
  MPI_Comm last;
  MPI_Comm_dup(WORLD, &last);
  if (rank < 2) MPI_Ssend(out, 1, MPI_INT, 1 - rank, 0, last);  // live_comms: 0 1
}

static void burst(void) {
  enum { kBurst = 200000 };
  static MPI_Request requests[kBurst];
  if (rank == 2) return;
  for (int i = 0; i < kBurst; ++i) {
    MPI_Irecv(large + 4 * i, 1, MPI_INT, rank, 0, WORLD, &requests[i]);
  }
  for (int i = 0; i < kBurst; ++i) Send(rank, 0);
  MPI_Waitall(kBurst, requests, MPI_STATUSES_IGNORE);
  MPI_Irecv(in, 1, MPI_INT, 1 - rank, 0, WORLD, &requests[0]);
  MPI_Wait(&requests[0], MPI_STATUS_IGNORE);  // burst: 0 1
}

static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;

static void* Visit(void* all) {
  pthread_mutex_lock(&turn);
  ToSelf(MPI_COMM_SELF, 0);
  pthread_mutex_unlock(&turn);
  pthread_barrier_wait(all);
  return NULL;
}

static void past_threads(void) {
  enum { kWaves = 5, kAtOnce = 100 };
  if (rank == 2) return;
  pthread_barrier_t all;
  pthread_barrier_init(&all, NULL, kAtOnce);
  for (int wave = 0; wave < kWaves; ++wave) {
    pthread_t threads[kAtOnce];
    for (int i = 0; i < kAtOnce; ++i) pthread_create(&threads[i], NULL, Visit, &all);
    for (int i = 0; i < kAtOnce; ++i) pthread_join(threads[i], NULL);
  }
  MPI_Recv(in, 1, MPI_INT, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE);  // past_threads: 0 1
}

#define TEN(calls) calls calls calls calls calls calls calls calls calls calls

static void many_sites(void) {
  if (rank == 2) return;
  MPI_Comm self = MPI_COMM_SELF;
  MPI_Request none = MPI_REQUEST_NULL;
  TEN(TEN(TEN(TEN(MPI_Barrier(self); MPI_Wait(&none, MPI_STATUS_IGNORE);))))
  MPI_Recv(in, 1, MPI_INT, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE);  // many_sites: 0 1
}

int main(int argc, char** argv) {
  const Case cases[] = {CASE(many_tags),
                        CASE(freed_comms),
                        CASE(live_comms),
                        CASE(burst),
                        THREADED_CASE(past_threads),
                        CASE(many_sites),
                        CASE(awaited_on_freed),
                        CASE(freed_receive)};
  return RUN_CASES(cases);
}
