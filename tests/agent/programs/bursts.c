// Jobs that make the agent's tables grow or turn over.
#include <signal.h>
#include <time.h>

#include "modes.h"

static long AnonymousKibibytes(void) {
  FILE* status = fopen("/proc/self/status", "r");
  char line[256];
  long size = -1;
  while (fgets(line, sizeof line, status) != NULL) {
    if (strncmp(line, "RssAnon:", 8) == 0) size = strtol(line + 8, NULL, 10);
  }
  REQUIRE(size > 0);
  fclose(status);
  return size;
}

static void Exchange(int count) {
  MPI_Request* requests = calloc(count, sizeof(MPI_Request));
  for (int i = 0; i < count; ++i) MPI_Irecv(in + i, 1, MPI_BYTE, 0, 7, WORLD, &requests[i]);
  for (int i = 0; i < count; ++i) MPI_Send(out, 1, MPI_BYTE, 0, 7, WORLD);
  MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
  free(requests);
}

// Prints how much more private memory the process has after a burst than before.
static void requests(void) {
  Exchange(2);
  const long before = AnonymousKibibytes();
  Exchange(200000);
  Exchange(2);
  printf("%ld\n", AnonymousKibibytes() - before);
}

static timer_t timer;

static void StopSoon(int signal) {
  const struct itimerspec soon = {.it_value = {0, 500000}};
  timer_settime(timer, 0, &soon, NULL);
}

// Every message has a new tag. Once rows are being retired, a timer stops the process again and
// again at any instruction, which is how a death would leave it.
static void stopped(void) {
  struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGSTOP};
  REQUIRE(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
  signal(SIGCONT, StopSoon);
  for (int step = 0;; ++step) {
    if (step == 10000) StopSoon(0);
    MPI_Request request;
    MPI_Irecv(in, 8, MPI_BYTE, 0, step % 30000, WORLD, &request);
    MPI_Send(out, 8, MPI_BYTE, 0, step % 30000, WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  }
}

int main(int argc, char** argv) {
  const struct Mode modes[] = {MODE(requests), MODE(stopped), {0}};
  return RunMode(argc, argv, modes);
}
