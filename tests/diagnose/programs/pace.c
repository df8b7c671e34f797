// pace CASE: jobs whose time goes to one place or another.
#define _GNU_SOURCE
#include <mpi.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { kThreads = 4 };

static int rank;

static long long now(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static void* compute(void* unused) {
  const long long end = now(CLOCK_THREAD_CPUTIME_ID) + 100000000;
  while (now(CLOCK_THREAD_CPUTIME_ID) < end) {
    for (volatile int i = 0; i < 100000; ++i) continue;
  }
  return unused;
}

// From a moment that it prints, the last rank sleeps longer, in the same loop or in another.
static void turn(int last, int same_code) {
  for (int step = 0; step < 70; ++step) {
    if (step == 50 && rank == 0) printf("turn %lld\n", now(CLOCK_REALTIME));
    usleep(step >= 50 && rank == last ? 150000 : 30000);
    if (step < 50 || same_code) {
      MPI_Allreduce(MPI_IN_PLACE, &(int){0}, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    } else {
      MPI_Allreduce(MPI_IN_PLACE, &(int){0}, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    }
  }
}

// Two stretches of code lead to one call. In rank 1, the one that is shorter in rank 0 may be long.
static void phases(int sleeps, int computes) {
  for (int step = 0; step < 16; ++step) {
    if (step % 2 == 0) {
      usleep(40000);
    } else {
      MPI_Bcast(&(int){0}, 1, MPI_INT, 0, MPI_COMM_WORLD);  // before
      if (rank == 1 && computes) compute(NULL);
      usleep(rank == 1 && sleeps ? 200000 : 1000);
    }
    MPI_Allreduce(MPI_IN_PLACE, &(int){0}, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);  // after
  }
}

static void threads_on_one_cpu(int at_once) {
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  sched_setaffinity(0, sizeof one, &one);
  pthread_t threads[kThreads];
  for (int i = 0; i < kThreads; ++i) {
    pthread_create(&threads[i], NULL, compute, NULL);
    if (!at_once) pthread_join(threads[i], NULL);
  }
  for (int i = 0; i < kThreads && at_once; ++i) pthread_join(threads[i], NULL);
}

int main(int argc, char** argv) {
  int size;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  const char* name = argv[1];
  if (!strcmp(name, "throttled") || !strcmp(name, "next-phase")) {
    turn(size - 1, !strcmp(name, "throttled"));
  } else if (!strcmp(name, "threads-at-once") || !strcmp(name, "threads-in-turn")) {
    threads_on_one_cpu(!strcmp(name, "threads-at-once"));
  } else {
    phases(!strcmp(name, "sleeps"), !strcmp(name, "computes"));
  }
  return MPI_Finalize();
}
