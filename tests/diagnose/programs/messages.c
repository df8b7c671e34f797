// Ways in which three ranks hang over point-to-point messages.
#include <pthread.h>

#include "tests/diagnose/programs/cases.h"

#define IGNORE MPI_STATUS_IGNORE

static void send_first(void) {
  if (rank == 2) return;
  if (faulty || rank == 0) {
    MPI_Send(large, sizeof large, MPI_CHAR, 1 - rank, 0, WORLD);  // send_first: 0 1
  }
  MPI_Recv(large, sizeof large, MPI_CHAR, 1 - rank, 0, WORLD, IGNORE);
  if (!faulty && rank == 1) MPI_Send(large, sizeof large, MPI_CHAR, 0, 0, WORLD);
}

static void ssend_ring(void) {
  const int next = (rank + 1) % 3;
  if (faulty || rank > 0) MPI_Ssend(out, 1, MPI_INT, next, 0, WORLD);  // ssend_ring: 0 1 2
  MPI_Recv(in, 1, MPI_INT, (rank + 2) % 3, 0, WORLD, IGNORE);
  if (!faulty && rank == 0) MPI_Ssend(out, 1, MPI_INT, next, 0, WORLD);
}

// The mistake comes after the rings have wrapped.
static void wrong_tag(void) {
  if (rank == 2) return;
  for (int i = 0; i < 50000; ++i) {
    MPI_Sendrecv(out, 1, MPI_INT, 0, 0, in, 1, MPI_INT, 0, 0, MPI_COMM_SELF, IGNORE);
  }
  const int peer = 1 - rank;
  MPI_Sendrecv(out, 1, MPI_INT, peer, 7, in, 1, MPI_INT, peer, 7 + faulty, WORLD,  // wrong_tag: 0 1
               IGNORE);
}

static void wrong_comm(void) {
  MPI_Comm copy;
  MPI_Comm_dup(WORLD, &copy);
  MPI_Comm_set_name(copy, "halo");
  if (rank == 0) {
    MPI_Send(out, 1, MPI_INT, 1, 3, faulty ? copy : WORLD);  // wrong_comm: 0
    MPI_Recv(in, 1, MPI_INT, 1, 3, WORLD, IGNORE);           // wrong_comm: 0
  } else if (rank == 1) {
    MPI_Recv(in, 1, MPI_INT, 0, 3, WORLD, IGNORE);  // wrong_comm: 1
    Send(0, 3);
  }
  MPI_Comm_free(&copy);
}

static void any_source(void) {
  if (rank == 0) {
    for (int i = 0; i < 2 + faulty; ++i) {
      MPI_Recv(in, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, IGNORE);  // any_source: 0
    }
    Send(1, 0);
    Send(2, 0);
  } else {
    Send(0, rank);
    MPI_Recv(in, 1, MPI_INT, 0, 0, WORLD, IGNORE);  // any_source: 1 2
  }
}

// Ranks 0 and 1 wait for each other, but rank 2 could release them.
static void any_of_sleeper(void) {
  if (rank == 0) {
    MPI_Request requests[2];
    int index;
    for (int i = 0; i < 2; ++i) MPI_Irecv(&in[i], 1, MPI_INT, i + 1, 0, WORLD, &requests[i]);
    MPI_Waitany(2, requests, &index, IGNORE);
    Send(1, 0);
    MPI_Waitany(2, requests, &index, IGNORE);
    return;
  }
  if (rank == 1) MPI_Recv(in, 1, MPI_INT, 0, 0, WORLD, IGNORE);
  if (rank == 2 && faulty) pause();  // any_of_sleeper: 2
  Send(0, 0);
}

static void wait_some(void) {
  if (rank == 0) {
    MPI_Request requests[2];
    int indices[2];
    for (int i = 0; i < 2; ++i) MPI_Irecv(&in[i], 1, MPI_INT, i + 1, 0, WORLD, &requests[i]);
    for (int left = 2, done = 0; left > 0; left -= done) {
      MPI_Waitsome(2, requests, &done, indices, MPI_STATUSES_IGNORE);  // wait_some: 0
    }
    Send(2, 1);
    return;
  }
  if (rank == 1 || !faulty) Send(0, 0);
  if (rank == 2) MPI_Recv(in, 1, MPI_INT, 0, 1, WORLD, IGNORE);  // wait_some: 2
}

// Rank 1 has served rank 0's wait, and is only a victim.
static void wait_all(void) {
  if (rank == 0) {
    MPI_Request requests[3];
    MPI_Irecv(&in[0], 1, MPI_INT, 1, 0, WORLD, &requests[0]);
    MPI_Irecv(&in[1], 1, MPI_INT, 2, 0, WORLD, &requests[1]);  // wait_all: 0
    MPI_Isend(large, sizeof large, MPI_CHAR, 1, 0, WORLD, &requests[2]);
    MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);  // wait_all: 0
    Send(2, 1);
    return;
  }
  if (rank == 1 || !faulty) Send(0, 0);
  if (rank == 1) MPI_Recv(large, sizeof large, MPI_CHAR, 0, 0, WORLD, IGNORE);
  if (rank == 2) MPI_Recv(in, 1, MPI_INT, 0, 1, WORLD, IGNORE);  // wait_all: 2
}

static void probes(void) {
  if (rank == 2) return;
  if (!faulty) Send(1 - rank, 0);
  if (rank == 0) MPI_Probe(1, 0, WORLD, IGNORE);  // probes: 0
  for (int found = rank == 0; !found;) {
    MPI_Iprobe(0, MPI_ANY_TAG, WORLD, &found, IGNORE);  // probes: 1
  }
  MPI_Recv(in, 1, MPI_INT, 1 - rank, 0, WORLD, IGNORE);
}

static void drowsy_polls(void) {
  if (rank == 2) return;
  MPI_Request request;
  MPI_Irecv(in, 1, MPI_INT, 1 - rank, 0, WORLD, &request);
  if (!faulty) Send(1 - rank, 0);
  for (int done = 0; !done; usleep(20000)) MPI_Test(&request, &done, IGNORE);  // drowsy_polls: 0 1
}

static void persistent(void) {
  if (rank == 2) return;
  MPI_Request requests[2];
  MPI_Recv_init(in, 1, MPI_INT, 1 - rank, 0, WORLD, &requests[0]);
  MPI_Send_init(out, 1, MPI_INT, 1 - rank, 0, WORLD, &requests[1]);
  for (int step = 0; step < 4; ++step) {
    MPI_Startall(faulty && step == 3 ? 1 : 2, requests);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);  // persistent: 0 1
  }
  for (int i = 0; i < 2; ++i) MPI_Request_free(&requests[i]);
}

// Nothing tells which sends of an MPI_Startall were buffered. The one to rank 2 was.
static void started_sends(void) {
  if (rank < 2) {
    MPI_Request requests[2];
    MPI_Send_init(large, faulty ? sizeof large : 4, MPI_CHAR, 1 - rank, 0, WORLD, &requests[0]);
    MPI_Send_init(out, 1, MPI_INT, 2, 0, WORLD, &requests[1]);
    MPI_Startall(2, requests);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);  // started_sends: 0 1
    MPI_Recv(large, sizeof large, MPI_CHAR, 1 - rank, 0, WORLD, IGNORE);
    for (int i = 0; i < 2; ++i) MPI_Request_free(&requests[i]);
  }
  MPI_Barrier(WORLD);
  for (int peer = 0; rank == 2 && peer < 2; ++peer)
    MPI_Recv(in, 1, MPI_INT, peer, 0, WORLD, IGNORE);
}

static void across_groups(void) {
  MPI_Comm side, bridge;
  MPI_Comm_split(WORLD, rank == 0, rank, &side);
  MPI_Intercomm_create(side, 0, WORLD, rank == 0 ? 1 : 0, 9, &bridge);
  if (rank != 1) {
    const int peer = rank == 0 ? 1 : 0;
    if (!faulty) MPI_Send(out, 1, MPI_INT, peer, 0, bridge);
    MPI_Recv(in, 1, MPI_INT, peer, 0, bridge, IGNORE);  // across_groups: 0 2
  }
  MPI_Comm_free(&bridge);
  MPI_Comm_free(&side);
}

static void* ReceiveTag(void* tag) {
  if (!faulty) Send(1 - rank, *(int*)tag);
  MPI_Recv(&in[*(int*)tag], 1, MPI_INT, 1 - rank, *(int*)tag, WORLD, IGNORE);  // two_threads: 0 1
  return NULL;
}

static void two_threads(void) {
  if (rank == 2) return;
  pthread_t thread;
  int tags[] = {0, 1};
  pthread_create(&thread, NULL, ReceiveTag, &tags[1]);
  ReceiveTag(&tags[0]);
  pthread_join(thread, NULL);
}

static void* SendSomeTime(void* unused) {
  if (faulty) pause();  // idle_thread: 0 1
  Send(1 - rank, 0);
  return unused;
}

// Either rank's second thread could yet end the wait.
static void idle_thread(void) {
  if (rank == 2) return;
  pthread_t thread;
  pthread_create(&thread, NULL, SendSomeTime, NULL);
  MPI_Recv(in, 1, MPI_INT, 1 - rank, 0, WORLD, IGNORE);  // idle_thread: 0 1
  pthread_join(thread, NULL);
}

// Rank 0 waits for rank 1, which waits for rank 2, which computes for ever.
static void endless_loop(void) {
  if (rank < 2) MPI_Recv(in, 1, MPI_INT, rank + 1, 0, WORLD, IGNORE);
  for (volatile int spins = rank == 2 && faulty; spins;) continue;  // endless_loop: 2
  if (rank > 0) Send(rank - 1, 0);
}

static void early_finalize(void) {
  if (rank == 1 && faulty) exit(MPI_Finalize());  // early_finalize: 1
  if (rank == 0) MPI_Send(large, sizeof large, MPI_CHAR, 1, 0, WORLD);
  if (rank == 1) MPI_Recv(large, sizeof large, MPI_CHAR, 0, 0, WORLD, IGNORE);
}

int main(int argc, char** argv) {
  const Case cases[] = {
      CASE(send_first),
      CASE(ssend_ring),
      CASE(wrong_tag),
      CASE(wrong_comm),
      CASE(any_source),
      CASE(any_of_sleeper),
      CASE(wait_some),
      CASE(wait_all),
      CASE(probes),
      CASE(drowsy_polls),
      CASE(persistent),
      CASE(started_sends),
      CASE(across_groups),
      THREADED_CASE(two_threads),
      THREADED_CASE(idle_thread),
      CASE(endless_loop),
      CASE(early_finalize),
  };
  return RUN_CASES(cases);
}
