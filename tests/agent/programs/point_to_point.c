#include <pthread.h>
#include <unistd.h>

#include "modes.h"

// In `reversed`, ranks run the other way round.
static void wildcard(void) {
  MPI_Comm reversed;
  MPI_Comm_split(WORLD, 0, -rank, &reversed);
  if (rank == 0) {
    MPI_Send(out, 3, MPI_INT, 0, 7, reversed);  // @send
    MPI_Send(out, 5, MPI_INT, 0, 8, reversed);
  } else if (rank == 2) {
    MPI_Request request;
    MPI_Recv(in, 10, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, reversed, MPI_STATUS_IGNORE);  // @recv
    MPI_Irecv(in, 10, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, reversed, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  }
}

static void requests(void) {
  MPI_Request all[4];
  MPI_Status statuses[4];
  MPI_Irecv(in, kLarge, MPI_BYTE, 1 - rank, 1, WORLD, &all[0]);
  MPI_Isend(out, kLarge, MPI_BYTE, 1 - rank, 1, WORLD, &all[1]);
  MPI_Isend(out, 1, MPI_BYTE, MPI_PROC_NULL, 1, WORLD, &all[2]);
  all[3] = MPI_REQUEST_NULL;
  MPI_Waitall(4, all, statuses);
  REQUIRE(statuses[0].MPI_SOURCE == 1 - rank);

  MPI_Send_init(out, 4, MPI_BYTE, 1 - rank, 2, WORLD, &all[0]);
  MPI_Recv_init(in, 4, MPI_BYTE, 1 - rank, 2, WORLD, &all[1]);
  for (int i = 0; i < 3; ++i) {
    int index;
    MPI_Startall(2, all);
    MPI_Waitany(2, all, &index, MPI_STATUS_IGNORE);
    MPI_Waitany(2, all, &index, MPI_STATUS_IGNORE);
  }
  MPI_Request_free(&all[0]);
  MPI_Request_free(&all[1]);

  MPI_Irecv(in, 1, MPI_BYTE, 1 - rank, 3, WORLD, &all[0]);
  MPI_Cancel(&all[0]);
  MPI_Wait(&all[0], MPI_STATUS_IGNORE);

  MPI_Sendrecv(out, 5 + rank, MPI_BYTE, 1 - rank, 4, in, 99, MPI_BYTE, MPI_ANY_SOURCE, 4, WORLD,
               MPI_STATUS_IGNORE);
}

static void probes(void) {
  if (rank == 0) {
    MPI_Barrier(WORLD);
    MPI_Send(out, 6, MPI_BYTE, 1, 9, WORLD);
    return;
  }
  int found;
  MPI_Message message;
  for (int i = 0; i < 5000; ++i) MPI_Iprobe(0, 9, WORLD, &found, MPI_STATUS_IGNORE);
  MPI_Barrier(WORLD);
  MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &message, MPI_STATUS_IGNORE);
  MPI_Mrecv(in, 10, MPI_BYTE, &message, MPI_STATUS_IGNORE);
}

static void several_matched(void) {
  MPI_Message messages[3];
  for (int tag = 0; tag < 3; ++tag) {
    if (rank == 0) MPI_Send(out, 1, MPI_INT, 1, tag, WORLD);
    if (rank == 1) MPI_Mprobe(0, tag, WORLD, &messages[tag], MPI_STATUS_IGNORE);
  }
  for (int i = 0; rank == 1 && i < 3; ++i)
    MPI_Mrecv(in, 1, MPI_INT, &messages[i], MPI_STATUS_IGNORE);
}

// Rank 0 exits with sends of tags 0 to 3 in flight or unwaited. Only the odd ones were received.
static void unwaited(void) {
  MPI_Request sends[4];
  for (int tag = 0; rank == 0 && tag < 2; ++tag)
    MPI_Isend(out, kLarge, MPI_BYTE, 1, tag, WORLD, &sends[tag]);
  for (int tag = 2; rank == 0 && tag < 4; ++tag) {
    MPI_Send_init(out, kLarge, MPI_BYTE, 1, tag, WORLD, &sends[tag]);
    MPI_Start(&sends[tag]);
  }
  for (int tag = 1; rank == 1 && tag < 4; tag += 2)
    MPI_Recv(in, kLarge, MPI_BYTE, 0, tag, WORLD, MPI_STATUS_IGNORE);
  for (int tag = 1; rank == 0 && tag < 4; tag += 2) {
    for (int ended = 0; !ended;) MPI_Request_get_status(sends[tag], &ended, MPI_STATUS_IGNORE);
  }
  MPI_Barrier(WORLD);
  exit(0);
}

static void threads_unwaited(void) { unwaited(); }

static void many_tags(void) {
  for (int tag = 0; tag < 6000; ++tag) {
    if (rank == 0) MPI_Send(out, 2, MPI_INT, 1, tag, WORLD);
    if (rank == 1) MPI_Recv(in, 2, MPI_INT, 0, tag, WORLD, MPI_STATUS_IGNORE);
  }
}

// Fills every table that an application can fill.
static void greedy(void) {
  enum { kPending = 12000 };
  static MPI_Request pending[kPending];
  MPI_Comm copy;
  for (int i = 0; i < 1500; ++i) MPI_Comm_dup(WORLD, &copy);
  for (int i = 0; i < 2000; ++i) MPI_Bcast(in, i, MPI_BYTE, 0, WORLD);
  for (int i = 0; i < kPending; ++i) MPI_Irecv(in + i, 1, MPI_BYTE, 0, i, WORLD, &pending[i]);
  for (int i = 0; i < kPending; ++i) MPI_Send(out, 1, MPI_BYTE, 0, i, WORLD);
  MPI_Waitall(kPending, pending, MPI_STATUSES_IGNORE);
}

static void* Exchange(void* tag) {
  for (int i = 0; i < 20; ++i) {
    MPI_Request both[2];
    int received;
    MPI_Irecv(&received, 1, MPI_INT, 0, (int)(long)tag, WORLD, &both[0]);
    MPI_Isend(&i, 1, MPI_INT, 0, (int)(long)tag, WORLD, &both[1]);
    MPI_Waitall(2, both, MPI_STATUSES_IGNORE);
    REQUIRE(received == i);
  }
  return NULL;
}

static void threads(void) {
  for (int round = 0; round < 30; ++round) {
    pthread_t started[4];
    for (long i = 0; i < 4; ++i) pthread_create(&started[i], NULL, Exchange, (void*)i);
    for (int i = 0; i < 4; ++i) pthread_join(started[i], NULL);
  }
}

static void Layer(void) {
  MPI_Barrier(WORLD);  // @layer
}

static void layered(void) {
  for (int i = 0; i < 3; ++i) Layer();  // @first
  Layer();                              // @second
}

#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
static void newer(void) {
  MPI_Request request;
  MPI_Isendrecv(out, 3, MPI_BYTE, 1 - rank, 1, in, 9, MPI_BYTE, 1 - rank, 1, WORLD, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  if (rank == 0) {
    MPI_Psend_init(out, 2, 4, MPI_INT, 1, 2, WORLD, MPI_INFO_NULL, &request);
  } else {
    MPI_Precv_init(in, 2, 4, MPI_INT, 0, 2, WORLD, MPI_INFO_NULL, &request);
  }
  MPI_Start(&request);
  if (rank == 0) MPI_Pready_range(0, 1, request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  MPI_Request_free(&request);
}
#else
#define newer NULL
#endif

#if MPI_VERSION >= 4
static void large(void) {
  const MPI_Count count = (MPI_Count)5 << 30;
  MPI_Send_c(out, count, MPI_BYTE, MPI_PROC_NULL, 0, WORLD);
  if (rank == 0) MPI_Bcast_c(in, 4, MPI_INT, 0, WORLD);
  if (rank == 1) MPI_Bcast(in, 4, MPI_INT, 0, WORLD);
}
#else
#define large NULL
#endif

int main(int argc, char** argv) {
  const struct Mode modes[] = {MODE(wildcard),
                               MODE(requests),
                               MODE(probes),
                               MODE(several_matched),
                               MODE(unwaited),
                               MODE(threads_unwaited),
                               MODE(many_tags),
                               MODE(greedy),
                               MODE(threads),
                               MODE(layered),
                               MODE(newer),
                               MODE(large),
                               {0}};
  return RunMode(argc, argv, modes);
}
