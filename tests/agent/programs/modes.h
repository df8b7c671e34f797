// A program is a list of modes, of which its first argument picks one.
#pragma once

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
#define MODE(name) \
  { #name, name }
#define REQUIRE(condition) \
  ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), exit(70)))

enum { kLarge = 1 << 20 };  // Sent by rendezvous on every transport.

struct Mode {
  const char* name;
  void (*run)(void);
};

static int rank;
static int size;
static char out[kLarge];
static char in[kLarge];

// The list ends with an empty entry.
static inline int RunMode(int argc, char** argv, const struct Mode* mode) {
  while (mode->name != NULL && strcmp(mode->name, argv[1]) != 0) ++mode;
  REQUIRE(mode->name != NULL);
  int provided;
  const int level = strstr(mode->name, "threads") ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE;
  MPI_Init_thread(&argc, &argv, level, &provided);
  MPI_Comm_rank(WORLD, &rank);
  MPI_Comm_size(WORLD, &size);
  mode->run();
  return MPI_Finalize();
}
