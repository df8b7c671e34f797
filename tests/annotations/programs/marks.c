// Annotates without MPI, in the way that its argument names.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fenv.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <math.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <uctrace.h>
#include <unistd.h>

enum { kThreads = 6, kRounds = 20000 };

static int* volatile nowhere;

static void in_threads(void* (*work)(void*)) {
  pthread_t threads[kThreads];
  for (intptr_t i = 0; i < kThreads; ++i) pthread_create(&threads[i], NULL, work, (void*)i);
  for (int i = 0; i < kThreads; ++i) pthread_join(threads[i], NULL);
}

static void* count_up(void* thread) {
  uctrace_object* shared = uctrace_text_object("shared", 100, 0);
  for (int i = 0; i < kRounds; ++i) {
    uctrace_begin("work");
    uctrace_point("large", 1e12 + (double)((intptr_t)thread * kRounds + i));
    uctrace_printf(shared, "%d", i);
    uctrace_end("work");
  }
  uctrace_end("left open");  // The slot's last thread began it, not this one.
  uctrace_begin("left open");
  return NULL;
}

static void totals(void) {
  in_threads(count_up);
  in_threads(count_up);
}

static void durations(void) {
  for (int depth = 0; depth < 200; ++depth) uctrace_begin("recursive");
  for (int depth = 0; depth < 200; ++depth) {
    uctrace_toggle("overlapping");
    usleep(depth % 7 * 50);
    uctrace_end("recursive");
  }
  uctrace_begin("outer");
  uctrace_begin("inner");
  uctrace_end("never begun");
}

struct pair {
  uint64_t number;
  uint64_t inverse[7];
};
static atomic_int warm;

static void* run_until_killed(void* thread) {
  uctrace_object* pairs =
      uctrace_typed_object("pairs", 61, sizeof(struct pair), "uint64_t number, inverse[7]");
  char label[16];
  snprintf(label, sizeof label, "thread %d", (int)(intptr_t)thread);
  for (struct pair pair = {.number = 1};; ++pair.number) {
    for (int i = 0; i < 7; ++i) pair.inverse[i] = ~pair.number;
    uctrace_point(label, (double)pair.number);
    uctrace_record(pairs, &pair);
    if (pair.number == 1000 && ++warm == kThreads) uctrace_dump();
  }
  return NULL;
}

static void busy(void) { in_threads(run_until_killed); }

static volatile sig_atomic_t ticks;

static void on_tick(int signal) {
  uctrace_point("tick", signal);
  ++ticks;
}

static void signals(void) {
  const struct itimerval often = {{0, 100}, {0, 100}};
  const struct itimerval never = {0};
  uctrace_point("before", 0);
  signal(SIGALRM, on_tick);
  raise(SIGALRM);  // The label and the site are new.
  setitimer(ITIMER_REAL, &often, NULL);
  long rounds = 0;
  for (; ticks < 500; ++rounds) {
    uctrace_begin("loop");
    uctrace_end("loop");
  }
  setitimer(ITIMER_REAL, &never, NULL);
  printf("{\"rounds\": %ld, \"ticks\": %d}\n", rounds, ticks);
}

static void forks(void) {
  uctrace_object* notes = uctrace_text_object("notes", 0, 0);
  uctrace_begin("both");
  const pid_t child = fork();
  int status = 0;
  if (child != 0) waitpid(child, &status, 0);
  uctrace_print(notes, child == 0 ? "child" : "parent");
  uctrace_end("both");
  if (child == 0) uctrace_dump();
  exit(status != 0);
}

static void annotate_harmlessly(uctrace_object* notes) {
  const double values[] = {0.1, 1e308, -1e308, 1e-308, INFINITY, NAN};
  for (int i = 0; i < 6; ++i) {
    uctrace_toggle("region");
    uctrace_point("wild", values[i]);
    uctrace_printf(notes, "%d", i);
  }
}

// With traps, and at last with no system call allowed.
static void harmless(void) {
  struct sock_filter rules[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 2, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clock_gettime, 1, 0),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  const struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
  feenableexcept(FE_INVALID | FE_OVERFLOW | FE_UNDERFLOW | FE_DIVBYZERO);
  errno = EDOM;
  uctrace_object* notes = uctrace_text_object("notes", 0, 0);
  for (int round = 0; round < 10000; ++round) {
    feclearexcept(FE_ALL_EXCEPT);
    annotate_harmlessly(notes);
    if (errno != EDOM || fetestexcept(FE_ALL_EXCEPT) != 0) _exit(3);
    if (round == 0 && (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
                       prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) != 0)) {
      _exit(4);
    }
  }
  _exit(0);
}

static void too_much(void) {
  char label[16];
  for (int i = 0; i < 70000; ++i) uctrace_begin("deep");
  for (int i = 0; i < 70000; ++i) uctrace_end("deep");
  for (int i = 0; i < 70; ++i) {
    snprintf(label, sizeof label, "%d", i);
    uctrace_print(uctrace_text_object(label, 1, 4), "longer");
  }
  for (int i = 0; i < 5000; ++i) {
    snprintf(label, sizeof label, "%d", i);
    uctrace_point(label, i);
  }
}

static void bad_input(void) {
  const char* names[] = {"mpi", "application", "ts_0", "../up", "a b", "A/B", "<i>\033[2J\n"};
  for (int i = 0; i < 7; ++i) uctrace_printf(uctrace_text_object(names[i], 1, 0), "%s", names[i]);
  const int number = 0x01020304;
  uctrace_object* typed = uctrace_typed_object("short", 1, sizeof number, "double x");
  uctrace_record(typed, &number);
  uctrace_point(NULL, 1);
  uctrace_printf(uctrace_text_object("a b", 1, 0), "%191s%s", "", "\u00e9");
  // Each of these is dropped.
  uctrace_print(typed, "text");
  uctrace_record(typed, NULL);
  uctrace_print(NULL, "text");
  uctrace_typed_object("short", 1, 512, "char other[512]");
  uctrace_typed_object("huge", 1, 2000, "char other[2000]");
}

static void crash(void) {
  uctrace_begin("step");
  uctrace_begin("solve");
  *nowhere = 1;  // @crash
}

static void dump_often(void) {
  for (int i = 0; i < 1000000; ++i) uctrace_dump();
  uctrace_point("last", 1);
  uctrace_dump();
}

int main(int argc, char** argv) {
  const struct {
    const char* name;
    void (*run)(void);
  } modes[] = {{"totals", totals},        {"durations", durations}, {"busy", busy},
               {"signals", signals},      {"forks", forks},         {"harmless", harmless},
               {"too-much", too_much},    {"bad-input", bad_input}, {"crash", crash},
               {"dump-often", dump_often}};
  if (argc < 2) return 0;
  for (size_t i = 0; i < sizeof modes / sizeof *modes; ++i) {
    if (strcmp(argv[1], modes[i].name) != 0) continue;
    modes[i].run();
    return 0;
  }
  void* plugin = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
  if (plugin == NULL || dlerror() != NULL) return 2;
  return ((int (*)(void))dlsym(plugin, "main"))();
}
