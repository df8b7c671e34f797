// The frame of a program that holds many cases: PROGRAM CASE faulty|sound.
// A line that ends in "// CASE: RANKS" must be cited for those ranks when the case is faulty.
#pragma once

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define CASE(name) \
  { #name, name, MPI_THREAD_SINGLE }
#define THREADED_CASE(name) \
  { #name, name, MPI_THREAD_MULTIPLE }

typedef struct {
  const char* name;
  void (*run)(void);
  int thread_level;
} Case;

static int rank;
static int size;
static int faulty;
static int in[4];
static int out[4];
static char large[4 << 20];  // No library buffers this much.

static inline void Send(int peer, int tag) { MPI_Send(out, 1, MPI_INT, peer, tag, WORLD); }

// The CASE "all" runs them one after the other. Ranks that a case leaves out wait in the barrier.
static int RunCases(int argc, char** argv, const Case* cases, size_t count) {
  if (argc != 3) return 2;
  const int all = strcmp(argv[1], "all") == 0;
  int level = MPI_THREAD_SINGLE;
  for (const Case* one = cases; one < cases + count; ++one) {
    if ((all || strcmp(argv[1], one->name) == 0) && one->thread_level > level) {
      level = one->thread_level;
    }
  }
  faulty = strcmp(argv[2], "faulty") == 0;
  MPI_Init_thread(&argc, &argv, level, &level);
  MPI_Comm_rank(WORLD, &rank);
  MPI_Comm_size(WORLD, &size);
  printf("pid %d\n", getpid());
  fflush(stdout);
  for (const Case* one = cases; one < cases + count; ++one) {
    if (!all && strcmp(argv[1], one->name) != 0) continue;
    one->run();
    MPI_Barrier(WORLD);
  }
  return MPI_Finalize();
}

#define RUN_CASES(cases) RunCases(argc, argv, cases, sizeof(cases) / sizeof(cases)[0])
