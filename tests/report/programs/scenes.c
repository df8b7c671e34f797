// scenes SCENE: jobs whose reports are opened in a browser. Work is sleep, so that the ranks need
// no core of their own.
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "recorder/uctrace.h"

#define WORLD MPI_COMM_WORLD

enum { kSteps = 8, kLateRank = 2, kLarge = 4 << 20 };

static const char kMarkup[] = "</script><img src=x onerror=alert(1)>{b|x}&amp;";

static int rank, size;
static char out[kLarge], in[kLarge];

static void exchange(int bytes) {
  MPI_Request requests[2];
  MPI_Status statuses[2];
  MPI_Irecv(in, bytes, MPI_CHAR, (rank + size - 1) % size, 0, WORLD, &requests[0]);
  MPI_Isend(out, bytes, MPI_CHAR, (rank + 1) % size, 0, WORLD, &requests[1]);
  MPI_Waitall(2, requests, statuses);
}

static void deadlock(void) {
  for (int step = 0; step < 3; ++step) {
    usleep(20000);
    exchange(1024);
  }
  usleep(10000 * (rank + 1));
  if (rank < 2) MPI_Send(out, kLarge, MPI_CHAR, 1 - rank, 0, WORLD);
  if (rank < 2) MPI_Recv(in, kLarge, MPI_CHAR, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE);
  MPI_Barrier(WORLD);
}

static void waits(void) {
  MPI_Request request;
  MPI_Sendrecv(out, 8, MPI_CHAR, rank == 0 ? 1 : MPI_PROC_NULL, 5, in, 8, MPI_CHAR,
               rank == 0 ? MPI_PROC_NULL : 0, 5, WORLD, MPI_STATUS_IGNORE);
  MPI_Irecv(in, 8, MPI_CHAR, 1 - rank, 0, WORLD, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void late(void) {
  for (int step = 0; step < kSteps; ++step) {
    double residual = 1.0 / (1 << step);
    exchange(256 << 10);
    uctrace_begin("solve");
    usleep(rank == kLateRank ? 250000 : 70000 + 5000 * ((rank + step) % 4));
    uctrace_end("solve");
    MPI_Allreduce(MPI_IN_PLACE, &residual, 1, MPI_DOUBLE, MPI_MAX, WORLD);
    if (rank == 0) uctrace_point("residual", residual);
  }
}

static void slowdown(void) {
  for (int step = 0; step < 70; ++step) {
    usleep(rank == 1 && step >= 50 ? 150000 : 30000);
    exchange(8);
  }
}

static void* talk(void* unused) {
  for (int step = 0; step < kSteps; ++step) {
    usleep(rank == 1 ? 40000 : 0);
    MPI_Sendrecv(out, 8, MPI_CHAR, 1 - rank, 0, in, 8, MPI_CHAR, 1 - rank, 0, WORLD,
                 MPI_STATUS_IGNORE);
  }
  return unused;
}

static void threads(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, talk, NULL);
  pthread_join(thread, NULL);
}

// Everything that a program can name is named with markup.
static void farm(void) {
  MPI_Comm named;
  MPI_Comm_dup(WORLD, &named);
  MPI_Comm_set_name(named, kMarkup);
  for (int step = 0, task = 0; step < kSteps; ++step) {
    for (int worker = 1; worker < size && rank == 0; ++worker) {
      usleep(40000);
      MPI_Send(&task, 1, MPI_INT, worker, 0, named);
      MPI_Recv(&task, 1, MPI_INT, MPI_ANY_SOURCE, 0, named, MPI_STATUS_IGNORE);
    }
    if (rank == 0) continue;
    MPI_Recv(&task, 1, MPI_INT, 0, 0, named, MPI_STATUS_IGNORE);
    uctrace_point(kMarkup, step);
    uctrace_print(uctrace_text_object("<b>log", 0, 0), kMarkup);
    uctrace_begin(kMarkup);
    usleep(20000);
    uctrace_end(kMarkup);
    MPI_Send(&task, 1, MPI_INT, 0, 0, named);
  }
}

static void sizes(void) {
  for (int bytes = 1; bytes <= kLarge; bytes *= 2) {
    if (rank == 0) MPI_Send(out, bytes, MPI_CHAR, 1, 0, WORLD);
    if (rank == 1) MPI_Recv(in, bytes, MPI_CHAR, 0, 0, WORLD, MPI_STATUS_IGNORE);
  }
}

// After a pause in which the drainer keeps up, more than a small trace has room for.
static void stream(void) {
  exchange(1);
  usleep(500000);
  for (int step = 0; step < 5000; ++step) {
    uctrace_point("step", step);
    MPI_Sendrecv(out, 1 + step % 100, MPI_CHAR, rank, 0, in, 100, MPI_CHAR, rank, 0, WORLD,
                 MPI_STATUS_IGNORE);
    if (step % 20 == 0) usleep(2000);
  }
}

static void fault(void) {
  exchange(8);
  if (rank == 1) fprintf(stderr, "ERROR: %s\n", kMarkup);
  if (rank == 1) *(volatile int*)0 = 0;
  MPI_Barrier(WORLD);
}

int main(int argc, char** argv) {
  if (!strcmp(argv[1], "late")) {  // Its record begins long before its run.
    uctrace_begin("start");
    usleep(300000);
    uctrace_end("start");
  }
  if (!strcmp(argv[1], "threads")) {
    MPI_Init_thread(&argc, &argv, MPI_THREAD_SERIALIZED, &(int){0});
  } else {
    MPI_Init(&argc, &argv);
  }
  MPI_Comm_rank(WORLD, &rank);
  MPI_Comm_size(WORLD, &size);
  if (!strcmp(argv[1], "deadlock")) deadlock();
  if (!strcmp(argv[1], "waits")) waits();
  if (!strcmp(argv[1], "late")) late();
  if (!strcmp(argv[1], "slowdown")) slowdown();
  if (!strcmp(argv[1], "threads")) threads();
  if (!strcmp(argv[1], "farm")) farm();
  if (!strcmp(argv[1], "sizes")) sizes();
  if (!strcmp(argv[1], "stream")) stream();
  if (!strcmp(argv[1], "fault")) fault();
  return MPI_Finalize();
}
