// Uses of the parts of libc that the agent wraps. Each mode prints all that it could observe.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio_ext.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>
#include <wchar.h>

#include "modes.h"

static int results[64];
static int result_count;

// Keeps the call's result and errno.
#define TRY(call) \
  (errno = EDOM, results[result_count++] = (int)(call), results[result_count++] = errno)

static void EveryWay(void) {
  static char wide_field[] = "%20000d|\n";
  const struct iovec parts[] = {{"writev ", 7}, {"", 0}, {"parts\n", 6}};
  TRY(printf("printf %d %m\n", 1));
  TRY(printf(wide_field, 2));
  TRY(fprintf(stdout, "fprintf %c%s\n", 0, "after a zero"));
  TRY(fputs("fputs\n", stdout));
  TRY(fputs_unlocked("fputs_unlocked\n", stdout));
  TRY(fwrite("fwrite\n", 1, 7, stdout));
  TRY(fwrite_unlocked("fwrite_unlocked\n", 4, 4, stdout));
  TRY(fwrite("", 0, 5, stdout));
  TRY(putchar('c'));
  TRY(putc_unlocked('u', stdout));
  TRY(puts("puts"));
  TRY(__fpending(stdout));
  TRY(dprintf(STDOUT_FILENO, "dprintf %d\n", 3));
  TRY(write(STDOUT_FILENO, "write\n", 6));
  TRY(writev(STDOUT_FILENO, parts, 3));
  TRY(fflush(stdout));
}

static void Report(FILE* stream) {
  for (int i = 0; i < result_count; ++i) fprintf(stream, "%d ", results[i]);
  fprintf(stream, "done\n");
}

static void Buffered(int mode) {
  static char buffer[256];
  setvbuf(stdout, buffer, mode, sizeof buffer);
  EveryWay();
  Report(stdout);
}

static void unbuffered(void) { Buffered(_IONBF); }
static void by_line(void) { Buffered(_IOLBF); }
static void by_block(void) { Buffered(_IOFBF); }

static void failing(void) {
  FILE* report = fdopen(dup(STDOUT_FILENO), "w");
  void* volatile bad = (void*)8;
  TRY(write(STDOUT_FILENO, bad, 5));
  TRY(writev(STDOUT_FILENO, bad, 1));
  dup2(open("/dev/full", O_WRONLY), STDOUT_FILENO);
  EveryWay();
  TRY(ferror(stdout));
  Report(report);
}

static void wide(void) {
  FILE* stream = fdopen(STDOUT_FILENO, "w");
  TRY(fwprintf(stream, L"wide %d\n", 1));
  TRY(fprintf(stream, "narrow %d\n", 2));
  TRY(fputs("narrow\n", stream));
  TRY(fwide(stream, 0));
  TRY(fflush(stream));
  Report(stderr);
}

static void in_memory(void) {
  char* text;
  size_t length;
  FILE* stream = open_memstream(&text, &length);
  fprintf(stream, "%s", "secret");
  fclose(stream);
  printf("%zu done\n", length);
}

static void* PrintLines(void* unused) {
  for (int i = 0; i < 2000; ++i) printf("%s %s\n", "the same", "line");
  return unused;
}

static void printing_threads(void) {
  pthread_t threads[4];
  for (int i = 0; i < 4; ++i) pthread_create(&threads[i], NULL, PrintLines, NULL);
  for (int i = 0; i < 4; ++i) pthread_join(threads[i], NULL);
  puts("done");
}

static const int kSignals[] = {SIGSEGV, SIGABRT, SIGFPE, SIGTERM, SIGINT, SIGUSR1, SIGPIPE};
enum { kSignalCount = sizeof kSignals / sizeof *kSignals };

static unsigned BitsOf(const sigset_t* set) {
  unsigned bits = 0;
  for (int number = 1; number < 32; ++number) bits |= (sigismember(set, number) == 1) << number;
  return bits;
}

static void Observe(int number, siginfo_t* info, void* context) {
  sigset_t blocked;
  stack_t alternate;
  pthread_sigmask(SIG_SETMASK, NULL, &blocked);
  sigaltstack(NULL, &alternate);
  printf("in %d: code %d, blocked %x, alternate %d, errno %d\n", number, info->si_code,
         BitsOf(&blocked), alternate.ss_flags & SS_ONSTACK, errno);
  errno = ERANGE;
}

static void Show(int number) {
  struct sigaction now;
  sigaction(number, NULL, &now);
  printf("%d: own %d, default %d, ignored %d, flags %x, mask %x\n", number,
         now.sa_sigaction == Observe, now.sa_handler == SIG_DFL, now.sa_handler == SIG_IGN,
         now.sa_flags, BitsOf(&now.sa_mask));
}

static void flags_and_masks(void) {
  static char room[1 << 17];
  const int flags[] = {0, SA_NODEFER, SA_RESETHAND, SA_RESTART, SA_ONSTACK};
  sigaltstack(&(stack_t){.ss_sp = room, .ss_size = sizeof room}, NULL);
  for (int i = 0; i < kSignalCount * 5; ++i) {
    const int number = kSignals[i / 5];
    struct sigaction action = {.sa_sigaction = Observe, .sa_flags = SA_SIGINFO | flags[i % 5]};
    sigaddset(&action.sa_mask, SIGUSR2);
    sigaction(number, &action, NULL);
    Show(number);
    errno = EDOM;
    raise(number);
    printf("errno %d\n", errno);
    Show(number);
    signal(number, i % 2 ? SIG_IGN : SIG_DFL);
    Show(number);
  }
  printf("%d %d done\n", sigaction(SIGKILL, &(struct sigaction){0}, NULL),
         signal(99, SIG_IGN) == SIG_ERR);
}

static void awaited(void) {
  sigset_t term;
  int number = 0;
  sigemptyset(&term);
  sigaddset(&term, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &term, NULL);
  raise(SIGTERM);
  sigwait(&term, &number);
  printf("%d done\n", number);
}

// What a child is left with, after a fork and after an exec.
static void inherited(void) {
  signal(SIGINT, SIG_IGN);
  signal(SIGTERM, SIG_DFL);
  for (int execs = 0; execs < 2; ++execs) {
    int status;
    fflush(stdout);
    const pid_t child = fork();
    if (child == 0 && execs) execlp("grep", "grep", "^SigIgn", "/proc/self/status", NULL);
    if (child == 0) raise(SIGTERM);
    waitpid(child, &status, 0);
    printf("status %d\n", status);
  }
  puts("done");
}

int main(int argc, char** argv) {
  const struct Mode modes[] = {MODE(unbuffered),
                               MODE(by_line),
                               MODE(by_block),
                               MODE(failing),
                               MODE(wide),
                               MODE(in_memory),
                               MODE(printing_threads),
                               MODE(flags_and_masks),
                               MODE(awaited),
                               MODE(inherited),
                               {0}};
  return RunMode(argc, argv, modes);
}
