// Four ranks that do one of everything that an export must translate.
#include <math.h>
#include <pthread.h>
#include <signal.h>

#include "recorder/uctrace.h"
#include "tests/agent/programs/modes.h"

static int Next(void) { return (rank + 1) % size; }
static int Previous(void) { return (rank + size - 1) % size; }

static void Exchange(MPI_Comm comm, int to, int from, int tag, int bytes) {
  MPI_Status s;
  MPI_Sendrecv(out, bytes, MPI_BYTE, to, tag, in, bytes, MPI_BYTE, from, tag, comm, &s);  // @swap
}

static void Messages(void) {
  MPI_Request requests[4];
  if (rank % 2 == 0) MPI_Send(out, kLarge, MPI_BYTE, rank + 1, 1, WORLD);
  if (rank % 2 == 1) MPI_Recv(in, kLarge, MPI_BYTE, MPI_ANY_SOURCE, 1, WORLD, MPI_STATUS_IGNORE);
  Exchange(WORLD, Next(), Previous(), 2, 20);
  Exchange(WORLD, MPI_PROC_NULL, MPI_PROC_NULL, 3, 30);

  MPI_Irecv(in, 40, MPI_BYTE, Previous(), 4, WORLD, &requests[0]);
  MPI_Irecv(in + 40, kLarge / 2, MPI_BYTE, Previous(), 5, WORLD, &requests[1]);
  MPI_Isend(out, 40, MPI_BYTE, Next(), 4, WORLD, &requests[2]);
  MPI_Isend(out, kLarge / 2, MPI_BYTE, Next(), 5, WORLD, &requests[3]);
  for (int done = 0; !done;) MPI_Testall(4, requests, &done, MPI_STATUSES_IGNORE);

  MPI_Recv_init(in, 60, MPI_BYTE, Previous(), 6, WORLD, &requests[0]);
  MPI_Send_init(out, 60, MPI_BYTE, Next(), 6, WORLD, &requests[1]);
  for (int round = 0; round < 3; ++round) {
    MPI_Startall(2, requests);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
  }
  MPI_Request_free(&requests[0]);
  MPI_Request_free(&requests[1]);

  MPI_Message message;
  MPI_Isend(out, 70, MPI_BYTE, Next(), 7, WORLD, &requests[0]);
  MPI_Mprobe(Previous(), 7, WORLD, &message, MPI_STATUS_IGNORE);
  MPI_Mrecv(in, 70, MPI_BYTE, &message, MPI_STATUS_IGNORE);
  MPI_Irecv(in, 80, MPI_BYTE, Previous(), 8, WORLD, &requests[1]);
  MPI_Cancel(&requests[1]);
  MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}

// The halves are ranks 2, 0 and ranks 3, 1, in that order.
static void Communicators(void) {
  MPI_Comm half;
  MPI_Comm bridge;
  MPI_Request request;
  const int own = rank < 2;
  MPI_Comm_split(WORLD, rank % 2, -rank, &half);
  MPI_Comm_set_name(half, "half, \"split\"");
  Exchange(half, !own, !own, 9, 90);
  MPI_Bcast(in, 100, MPI_BYTE, 1, half);
  MPI_Iallreduce(out, in, 2, MPI_INT, MPI_SUM, WORLD, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  MPI_Intercomm_create(half, 0, WORLD, 3 - rank % 2, 99, &bridge);
  Exchange(bridge, own, own, 10, 10);
  Exchange(MPI_COMM_SELF, 0, 0, 11, 11);
}

static void WindowAndFile(void) {
  MPI_Win window;
  MPI_File file;
  char* base;
  MPI_Win_allocate(64, 1, MPI_INFO_NULL, WORLD, &base, &window);
  MPI_Win_fence(0, window);
  MPI_Put(out, 24, MPI_BYTE, Next(), 0, 24, MPI_BYTE, window);
  MPI_Win_fence(0, window);
  MPI_Win_free(&window);
  MPI_File_open(WORLD, "tour.data", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
  MPI_File_write_at(file, 48 * rank, out, 48, MPI_BYTE, MPI_STATUS_IGNORE);
  MPI_File_close(&file);
}

static void* AnnotateAside(void* unused) {
  uctrace_point("aside", 1);
  return unused;
}

static void Annotations(void) {
  pthread_t thread;
  uctrace_begin("early");
  uctrace_begin("late");
  uctrace_end("early");
  uctrace_point("residual", 0.5);
  uctrace_end("late");
  uctrace_point("residual", NAN);
  uctrace_point("=cmd|\"a\",\\b\n<i>\xff", 3);
  uctrace_print(uctrace_text_object("log", 16, 64), "@SUM(1), \"so\"\r\n.");
  pthread_create(&thread, NULL, AnnotateAside, NULL);
  pthread_join(thread, NULL);
}

static void everything(void) {
  uctrace_begin("tour");
  Messages();
  Communicators();
  WindowAndFile();
  Annotations();
  uctrace_end("tour");
}

// Rank 1 dies in a region, once it knows that rank 0 is inside a send.
static void crash(void) {
  uctrace_begin("doomed");
  if (rank == 0) MPI_Ssend(out, 8, MPI_BYTE, 1, 1, WORLD);
  if (rank == 1) MPI_Probe(0, 1, WORLD, MPI_STATUS_IGNORE);
  if (rank == 1) raise(SIGSEGV);
  MPI_Barrier(WORLD);
}

// Far more than a small ring holds.
static void flood(void) {
  for (int round = 0; round < 5000; ++round) {
    if (round % 500 == 0) uctrace_point("round", round);
    Exchange(WORLD, rank, rank, round % 2, 8);
  }
}

int main(int argc, char** argv) {
  const struct Mode modes[] = {MODE(everything), MODE(crash), MODE(flood), {NULL, NULL}};
  return RunMode(argc, argv, modes);
}
