// Prints a line for each SIGRTMIN, and ends on SIGRTMIN+1. Unlike other signals, these never merge.
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

int main(void) {
  sigset_t wanted;
  sigemptyset(&wanted);
  sigaddset(&wanted, SIGRTMIN);
  sigaddset(&wanted, SIGRTMIN + 1);
  sigprocmask(SIG_BLOCK, &wanted, NULL);
  dprintf(STDOUT_FILENO, "ready\n");
  while (sigwaitinfo(&wanted, NULL) != SIGRTMIN + 1) dprintf(STDOUT_FILENO, "signal\n");
  return 0;
}
