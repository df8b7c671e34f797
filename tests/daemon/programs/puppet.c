// An MPI program that does what its arguments say, in order: STEP, or RANK:STEP for one rank only.
// With "ucx" as its first argument it starts only UCX, which is much quicker.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <mpi.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <ucp/api/ucp.h>
#include <unistd.h>

enum { kReused = 100 };

static int rank = 0;
static int reused[kReused];
static sigjmp_buf recovery;
static volatile sig_atomic_t recovering = 0;

static void await_file(const char* path) {
  while (access(path, F_OK) != 0) usleep(2000);  // @await
}

static void fault(void) {
  *(volatile int*)0 = 0;  // @fault
}

static void on_fault(int signal_number) {
  if (recovering) siglongjmp(recovery, 1);
  signal(signal_number, SIG_DFL);
  raise(signal_number);
}

static void receive(void) {
  int value = 0;
  MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);  // @receive
}

static void poll_for_message(void) {
  int value = 0;
  int done = 0;
  MPI_Request request;
  MPI_Irecv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &request);
  for (; !done; usleep(1000)) MPI_Test(&request, &done, MPI_STATUS_IGNORE);
}

// Sends to itself until the file exists.
static void work_until(const char* path) {
  for (int in = 0; access(path, F_OK) != 0; usleep(1000)) {
    MPI_Sendrecv(&rank, 1, MPI_INT, 0, 0, &in, 1, MPI_INT, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
  }
}

// Messages of many sizes and tags, so that their records do not all compress to nothing.
static void fill_ring(long messages) {
  static char out[4096];
  static char in[sizeof out];
  for (unsigned state = 1; messages-- > 0; state = state * 1664525 + 1013904223) {
    const int size = (int)(state >> 20);
    MPI_Sendrecv(out, size, MPI_CHAR, 0, size % 16, in, size, MPI_CHAR, 0, size % 16, MPI_COMM_SELF,
                 MPI_STATUS_IGNORE);
  }
}

static void use_tags(long count) {
  for (int tag = 0, in = 0; tag < count; ++tag) {
    MPI_Sendrecv(&rank, 1, MPI_INT, 0, tag, &in, 1, MPI_INT, 0, tag, MPI_COMM_SELF,
                 MPI_STATUS_IGNORE);
  }
}

static void fail_a_call(void) {
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  if (MPI_Send(&rank, 1, MPI_INT, 9999, 0, MPI_COMM_WORLD) == MPI_SUCCESS) abort();
}

// While UCX runs, its own thread aborts the process if it loses its epoll set or its pipe.
static void close_descriptors(void) {
  int finalized = 0;
  MPI_Finalized(&finalized);
  if (finalized) closefrom(STDERR_FILENO + 1);
  for (int fd = STDERR_FILENO + 1; fd < 1024; ++fd) {
    struct stat status;
    if (fstat(fd, &status) == 0 && (S_ISSOCK(status.st_mode) || status.st_size > 0)) close(fd);
  }
}

// The numbers that were the agent's become those of the program's own file.
static void reuse_descriptors(const char* path) {
  for (int i = 0; i < kReused; ++i) reused[i] = open(path, O_WRONLY | O_CREAT | O_APPEND, 0600);
}

static void check_descriptors(void) {
  for (int i = 0; i < kReused; ++i) {
    if (write(reused[i], ".", 1) != 1) _exit(99);
  }
}

static void overflow_a_buffer(void) {
  volatile char* buffer = malloc(8);
  buffer[8] = 0;
}

static void eat_memory(void) {
  for (;;) memset(malloc(1 << 20), 1, 1 << 20);
}

static void on_fiber(void) { MPI_Send(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD); }

// A new call site on a stack of 8 KiB, after a library was loaded.
static void run_fiber(void) {
  enum { kPage = 4096 };
  static ucontext_t home;
  static ucontext_t fiber;
  char* stack = mmap(NULL, 3L * kPage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  mprotect(stack, kPage, PROT_NONE);
  MPI_Send(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD);
  if (dlopen("libresolv.so.2", RTLD_NOW) == NULL) abort();
  getcontext(&fiber);
  fiber.uc_stack = (stack_t){.ss_sp = stack + kPage, .ss_size = 2L * kPage};
  fiber.uc_link = &home;
  makecontext(&fiber, on_fiber, 0);
  swapcontext(&home, &fiber);
}

static void start_ucx(void) {
  const ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES, .features = UCP_FEATURE_TAG};
  ucp_context_h context;
  if (ucp_init(&params, NULL, &context) != UCS_OK) abort();
}

static void take_step(char* step) {
  char* value = strchr(step, '=');
  if (value != NULL) *value++ = '\0';
#define STEP(name) if (strcmp(step, name) == 0)
  STEP("ready") dprintf(STDOUT_FILENO, "ready %d %d\n", rank, getpid());
  STEP("say") dprintf(STDOUT_FILENO, "%s\n", value);
  STEP("cat") {
    for (int c = 0; (c = getchar()) != EOF;) putchar(c);
  }
  STEP("await") await_file(value);
  STEP("pause") pause();
  STEP("nap") usleep(40000);
  STEP("work") work_until(value);
  STEP("fill") fill_ring(strtol(value, NULL, 10));
  STEP("tags") use_tags(strtol(value, NULL, 10));
  STEP("receive") receive();
  STEP("poll") poll_for_message();
  STEP("send") MPI_Send(&rank, 1, MPI_INT, (int)strtol(value, NULL, 10), 0, MPI_COMM_WORLD);
  STEP("barrier") MPI_Barrier(MPI_COMM_WORLD);
  STEP("finalize") MPI_Finalize();
  STEP("error") fail_a_call();
  STEP("fatal") MPI_Send(&rank, 1, MPI_INT, 9999, 0, MPI_COMM_WORLD);     // @fatal
  STEP("abort") MPI_Abort(MPI_COMM_WORLD, (int)strtol(value, NULL, 10));  // @abort
  STEP("fault") fault();
  STEP("exit") exit((int)strtol(value, NULL, 10));
  STEP("_exit") syscall(SYS_exit_group, strtol(value, NULL, 10));  // Past the agent.
  STEP("close") close_descriptors();
  STEP("reuse") reuse_descriptors(value);
  STEP("check") check_descriptors();
  STEP("undumpable") prctl(PR_SET_DUMPABLE, 0);
  STEP("overflow") overflow_a_buffer();
  STEP("eat") eat_memory();
  STEP("alarm") signal(SIGALRM, on_fault);
  STEP("fiber") run_fiber();
  STEP("recover") {
    recovering = 1;
    if (sigsetjmp(recovery, 1) == 0) fault();
    recovering = 0;
  }
}

int main(int argc, char** argv) {
  const int mpi = argc < 2 || strcmp(argv[1], "ucx") != 0;
  signal(SIGSEGV, on_fault);
  if (mpi) {
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  } else {
    start_ucx();
  }
  for (int i = 1; i < argc; ++i) {
    char* step = argv[i];
    const long who = strtol(step, &step, 10);
    if (step == argv[i] || (who == rank && *step == ':'))
      take_step(strdup(step + (step != argv[i])));
  }
  int finalized = !mpi;
  if (mpi) MPI_Finalized(&finalized);
  if (!finalized) MPI_Finalize();
  return 0;
}
