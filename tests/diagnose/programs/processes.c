// What can befall one of three ranks' processes, apart from its MPI calls.
#define _GNU_SOURCE
#include <fcntl.h>
#include <limits.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/mman.h>

#include "tests/diagnose/programs/cases.h"

#define IGNORE MPI_STATUS_IGNORE

static void Touch(int bad) {
  volatile int* cell = bad ? NULL : in;
  *cell = 1;  // handler_aborts: 1 // handler_exits: 1 // handler_reraises: 1 // handler_hangs: 1
}

static void AbortJob(int number) { MPI_Abort(WORLD, 59); }

static void ExitWell(int number) { _exit(0); }

static void Reraise(int number) {
  signal(number, SIG_DFL);
  raise(SIGABRT);
}

static void Hang(int number) {
  for (;;) pause();
}

static void CrashUnder(sighandler_t handler) {
  const sighandler_t before = signal(SIGSEGV, handler);
  Touch(faulty && rank == 1);
  signal(SIGSEGV, before);
}

static void handler_aborts(void) { CrashUnder(AbortJob); }
static void handler_exits(void) { CrashUnder(ExitWell); }
static void handler_reraises(void) { CrashUnder(Reraise); }
static void handler_hangs(void) { CrashUnder(Hang); }

static sigjmp_buf recovery;

static void Recover(int number) { siglongjmp(recovery, 1); }

// The fault is over when the rank gives up for another reason.
static void survived_fault(void) {
  const sighandler_t before = signal(SIGSEGV, Recover);
  if (sigsetjmp(recovery, 1) == 0) Touch(1);
  signal(SIGSEGV, before);
  if (faulty && rank == 2) MPI_Abort(WORLD, 3);  // survived_fault: 2
}

static void fatal_error(const char* text) {
  fprintf(stderr, "ERROR: %s\n", text);
  MPI_Abort(WORLD, 1);
}

static void says_why(void) {
  printf("step 1 of rank %d\n", rank);
  if (faulty && rank == 2) fatal_error("the mesh has a hole");  // says_why: 2
}

static void fails_at_last(void) {
  if (!faulty) return;
  MPI_Finalize();
  if (rank != 0) exit(0);
  puts("ERROR: did not converge");
  exit(2);  // fails_at_last: 0
}

static void damaged_heap(void) {
  signal(SIGABRT, SIG_DFL);  // Open MPI's handler would wait for the allocator's lock.
  char* volatile block = malloc(2000);
  char* volatile next = malloc(2000);
  memset(block, 0x7f, faulty && rank == 1 ? 2064 : 2000);
  free(block);  // damaged_heap: 1
  free(next);
}

static void unmapped_buffer(void) {
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS;
  char* buffer = mmap(NULL, sizeof large, PROT_READ | PROT_WRITE, flags, -1, 0);
  MPI_Request request = MPI_REQUEST_NULL;
  if (rank == 1) MPI_Irecv(buffer, 64, MPI_BYTE, 0, 0, WORLD, &request);  // unmapped_buffer: 1
  if (faulty) mprotect(buffer, sizeof large, PROT_NONE);
  MPI_Barrier(WORLD);
  if (rank == 0) MPI_Send(large, 64, MPI_BYTE, 1, 0, WORLD);
  MPI_Wait(&request, IGNORE);
}

static void overflowed_offset(void) {
  const int counts[] = {1, 1, 1};
  const int offsets[] = {0, 1, faulty ? INT_MIN + 8 : 2};
  const MPI_Datatype type = MPI_DOUBLE_PRECISION;
  MPI_Gatherv(out, 1, type, large, counts, offsets, type, 0, WORLD);  // overflowed_offset: 0
}

static void one_step_more(void) {
  for (int step = 0; step < 5 + (faulty && rank == 2); ++step) {
    MPI_Allreduce(out, in, 1, MPI_INT, MPI_SUM, WORLD);  // one_step_more: 2
  }
  MPI_Allreduce(out, in, 1, MPI_INT, MPI_SUM, WORLD);
  if (faulty && rank != 2) exit(MPI_Finalize());
}

static void stopped(void) {
  MPI_Barrier(WORLD);
  if (faulty && rank == 1) raise(SIGSTOP);  // stopped: 1
}

static void locked_file(void) {
  const int file = open("results.lock", O_CREAT | O_RDWR, 0600);
  if (rank == 0) flock(file, LOCK_EX);
  if (!faulty) flock(file, LOCK_UN);
  MPI_Barrier(WORLD);
  if (rank == 2) flock(file, LOCK_EX);  // locked_file: 2
  if (!faulty) close(file);
}

static void empty_pipe(void) {
  int ends[2];
  if (pipe(ends) != 0 || (!faulty && write(ends[1], "", 1) != 1)) abort();
  if (rank == 1 && read(ends[0], in, 1) != 1) abort();  // empty_pipe: 1
}

static void retries(void) {
  if (!faulty && rank < 2) Send(1 - rank, 0);
  for (int done = rank == 2; !done;) {
    MPI_Request request;
    MPI_Status status;
    MPI_Irecv(in, 1, MPI_INT, 1 - rank, 0, WORLD, &request);  // retries: 0 1
    MPI_Test(&request, &done, IGNORE);
    if (done) break;
    MPI_Cancel(&request);
    MPI_Wait(&request, &status);
    MPI_Test_cancelled(&status, &done);
    done = !done;
  }
}

static void silent(void) {
  if (faulty) pause();
}

// Nobody waits for rank 2.
static void one_silent(void) {
  if (faulty && rank == 2) pause();
  for (; faulty; usleep(10000)) {
    MPI_Sendrecv(out, 1, MPI_INT, 1 - rank, 0, in, 1, MPI_INT, 1 - rank, 0, WORLD, IGNORE);
  }
}

static void all_stopped(void) {
  if (faulty) raise(SIGSTOP);
}

static void closed_pipe(void) {
  int ends[2];
  signal(SIGPIPE, SIG_DFL);
  if (pipe(ends) != 0 || (faulty && close(ends[0]) != 0)) abort();
  if (rank == 1 && write(ends[1], "", 1) != 1) abort();  // closed_pipe: 1
}

static void other_says_why(void) {
  if (faulty && rank == 2) fputs("negative density in cell 7\n", stderr);
  MPI_Barrier(WORLD);
  if (faulty && rank == 0) MPI_Abort(WORLD, 1);  // other_says_why: 0
}

// It dies as under a limit on memory.
static void outgrows(void) {
  for (int step = 0; step < 8 && faulty && rank == 1; ++step) {
    char* volatile block = malloc(48 << 20);
    memset(block, 1, 48 << 20);
    usleep(200000);
  }
  if (faulty && rank == 1) raise(SIGKILL);
}

// It would end, given the time.
static void search(void) {
  volatile double best = 1;
  for (long item = 0; item < (faulty ? LONG_MAX : 1000); ++item) {
    int found;
    MPI_Iprobe(MPI_ANY_SOURCE, 9, WORLD, &found, IGNORE);
    for (int i = 0; i < 2000; ++i) best = best * 0.5 + i;
  }
}

int main(int argc, char** argv) {
  const Case cases[] = {CASE(handler_aborts),   CASE(handler_exits),
                        CASE(handler_reraises), CASE(handler_hangs),
                        CASE(survived_fault),   CASE(says_why),
                        CASE(fails_at_last),    CASE(damaged_heap),
                        CASE(unmapped_buffer),  CASE(overflowed_offset),
                        CASE(one_step_more),    CASE(stopped),
                        CASE(locked_file),      CASE(empty_pipe),
                        CASE(retries),          CASE(search),
                        CASE(outgrows),         CASE(silent),
                        CASE(one_silent),       CASE(all_stopped),
                        CASE(closed_pipe),      CASE(other_says_why)};
  return RUN_CASES(cases);
}
