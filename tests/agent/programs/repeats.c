// Calls that repeat their arguments, and then go another way.
#include <pthread.h>
#include <unistd.h>

#include "modes.h"

enum { kRounds = 1000 };

static int Put(int count, int to, MPI_Comm comm) {
  return MPI_Send(out, count, MPI_BYTE, to, 7, comm);  // @send
}

static int Get(int count, int from, MPI_Comm comm) {
  MPI_Status status;
  int bytes = -1;
  if (MPI_Recv(in, count, MPI_BYTE, from, 7, comm, &status) == MPI_SUCCESS) {  // @recv
    MPI_Get_count(&status, MPI_BYTE, &bytes);
  }
  return bytes;
}

// Rank 0 does it. Without a second rank, MPICH would not use UCX, and would not buffer the send.
static void ToSelf(int rounds, int count, MPI_Comm comm) {
  for (int i = 0; rank == 0 && i < rounds; ++i) {
    out[0] = (char)i;
    Put(count, 0, comm);
    REQUIRE(Get(4000, 0, comm) == count && in[0] == (char)i);
  }
}

static void steady(void) { ToSelf(kRounds, 8, WORLD); }

static void endless(void) {
  if (rank != 0) pause();
  ToSelf(kRounds, 8, WORLD);
  alarm(1);
  for (;;) ToSelf(kRounds, 8, WORLD);
}

static void sizes(void) {
  ToSelf(100, 8, WORLD);
  ToSelf(100, 3, WORLD);
  ToSelf(1, 2000, WORLD);
  ToSelf(100, 8, WORLD);
}

static void reused_handle(void) {
  for (int i = 0; i < 2; ++i) {
    MPI_Comm copy;
    MPI_Comm_dup(WORLD, &copy);
    ToSelf(100, 8, copy);
    MPI_Comm_free(&copy);
  }
}

// The send runs the receive's completion.
static void posted(void) {
  if (rank != 0) return;
  ToSelf(100, 8, WORLD);
  MPI_Request request;
  MPI_Irecv(in, 8, MPI_BYTE, 0, 7, WORLD, &request);
  Put(8, 0, WORLD);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

// The sender fills the queue; later the receiver has to wait.
static void uneven(void) {
  for (int i = 0; i < kRounds; ++i) {
    if (i == (rank == 0 ? kRounds / 2 : 5)) usleep(100000);
    if (rank == 0) Put(8, 1, WORLD);
    if (rank == 1) REQUIRE(Get(8, 0, WORLD) == 8);
  }
}

static void truncated(void) {
  MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
  for (int i = 0; rank == 0 && i <= 100; ++i) {
    Put(i < 100 ? 4 : 8, 0, WORLD);
    REQUIRE(Get(4, 0, WORLD) == (i < 100 ? 4 : -1));
  }
}

// Each poll finds nothing until its message is sent, and is then made from the same line.
static void polls(void) {
  MPI_Request all[3] = {MPI_REQUEST_NULL};
  MPI_Request sent;
  for (int form = 0; form < 5; ++form) {
    if (form < 4) MPI_Irecv(in, 9, MPI_BYTE, 0, form, WORLD, &all[1]);
    all[2] = MPI_REQUEST_NULL;
    for (int i = 0, found = 0, index[3]; !found; ++i) {
      if (i == kRounds) MPI_Isend(out, 5, MPI_BYTE, 0, form, WORLD, &sent);
      if (form == 0) MPI_Test(&all[1], &found, MPI_STATUS_IGNORE);
      if (form == 1) MPI_Testall(3, all, &found, MPI_STATUSES_IGNORE);
      if (form == 2) MPI_Testany(3, all, index, &found, MPI_STATUS_IGNORE);
      if (form == 3) MPI_Testsome(3, all, &found, index, MPI_STATUSES_IGNORE);
      if (form == 4) MPI_Iprobe(0, form, WORLD, &found, MPI_STATUS_IGNORE);
    }
    if (form == 4) MPI_Recv(in, 9, MPI_BYTE, 0, form, WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&sent, MPI_STATUS_IGNORE);
  }
}

// Three polls by turns.
static void by_turns(void) {
  MPI_Request both[2];
  MPI_Irecv(in, 9, MPI_BYTE, 0, 0, WORLD, &both[0]);
  MPI_Irecv(in + 9, 9, MPI_BYTE, 0, 1, WORLD, &both[1]);
  for (int i = 0, found, index; i < 3 * kRounds; ++i) {
    MPI_Test(&both[0], &found, MPI_STATUS_IGNORE);
    if (i % 2 == 0) MPI_Testany(2, both, &index, &found, MPI_STATUS_IGNORE);
    if (i % 3 == 0) MPI_Iprobe(0, 2, WORLD, &found, MPI_STATUS_IGNORE);
  }
  for (int tag = 0; tag < 2; ++tag) MPI_Send(out, 5, MPI_BYTE, 0, tag, WORLD);
  MPI_Waitall(2, both, MPI_STATUSES_IGNORE);
}

// The messages come while the polls are being repeated.
static void SendSlowly(MPI_Request* both) {
  for (int tag = 0; tag < 2; ++tag) {
    if (rank == 0) usleep(100000);
    if (rank == 0) MPI_Send(out, 5 + tag, MPI_BYTE, 1, tag, WORLD);
    if (rank == 1) MPI_Irecv(in + 9 * tag, 9, MPI_BYTE, 0, tag, WORLD, &both[tag]);
  }
}

static void awaited(void) {
  MPI_Request both[2];
  SendSlowly(both);
  for (int i = 0, found; rank == 1 && both[1] != MPI_REQUEST_NULL; ++i) {
    MPI_Test(&both[both[0] != MPI_REQUEST_NULL && i % 2 == 0 ? 0 : 1], &found, MPI_STATUS_IGNORE);
  }
  if (rank == 1) MPI_Wait(&both[0], MPI_STATUS_IGNORE);
}

static void awaited_with_threads(void) {
  MPI_Request both[2];
  SendSlowly(both);
  for (int i = 0, found; rank == 1 && i < 2; i += found) {
    MPI_Test(&both[i], &found, MPI_STATUS_IGNORE);
  }
}

static void awaited_any(void) {
  MPI_Request both[2];
  SendSlowly(both);
  for (int left = 2, index, found; rank == 1 && left > 0; left -= found) {
    MPI_Testany(2, both, &index, &found, MPI_STATUS_IGNORE);
  }
}

static void* Replace(void* comm) {
  MPI_Comm_free(comm);
  MPI_Comm_dup(WORLD, comm);
  MPI_Request request;
  MPI_Isend(out, 5, MPI_BYTE, 0, 7, *(MPI_Comm*)comm, &request);
  MPI_Request_free(&request);
  return NULL;
}

// Between two polls, another thread gives the communicator's handle a new meaning.
static void replaced_by_threads(void) {
  MPI_Comm comm;
  MPI_Comm_dup(WORLD, &comm);
  for (int i = 0, found = 0; !found; ++i) {
    pthread_t thread;
    if (i == 1100 && pthread_create(&thread, NULL, Replace, &comm) == 0) {
      pthread_join(thread, NULL);
    }
    MPI_Iprobe(0, 7, comm, &found, MPI_STATUS_IGNORE);
  }
  MPI_Recv(in, 5, MPI_BYTE, 0, 7, comm, MPI_STATUS_IGNORE);
}

int main(int argc, char** argv) {
  const struct Mode modes[] = {MODE(steady),
                               MODE(endless),
                               MODE(sizes),
                               MODE(reused_handle),
                               MODE(posted),
                               MODE(uneven),
                               MODE(truncated),
                               MODE(polls),
                               MODE(by_turns),
                               MODE(awaited),
                               MODE(awaited_with_threads),
                               MODE(awaited_any),
                               MODE(replaced_by_threads),
                               {0}};
  return RunMode(argc, argv, modes);
}
