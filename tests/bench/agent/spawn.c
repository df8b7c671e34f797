// Usage: spawn COMMAND... Prints the median time of running the command, in nanoseconds.
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>

enum { kRuns = 101 };

extern char** environ;

static int Ascending(const void* left, const void* right) {
  return (*(const long*)left > *(const long*)right) - (*(const long*)left < *(const long*)right);
}

int main(int argc, char** argv) {
  if (argc < 2) return 2;
  long times[kRuns];
  for (int i = 0; i < kRuns; ++i) {
    struct timespec start, end;
    pid_t child;
    int status;
    clock_gettime(CLOCK_MONOTONIC, &start);
    if (posix_spawn(&child, argv[1], NULL, NULL, argv + 1, environ) != 0) return 1;
    if (waitpid(child, &status, 0) != child || status != 0) return 1;
    clock_gettime(CLOCK_MONOTONIC, &end);
    times[i] = (end.tv_sec - start.tv_sec) * 1000000000 + end.tv_nsec - start.tv_nsec;
  }
  qsort(times, kRuns, sizeof times[0], Ascending);
  printf("%ld\n", times[kRuns / 2]);
  return 0;
}
