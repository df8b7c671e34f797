// Things that programs do, and that a preloaded library could get in the way of.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "modes.h"

static void exchange(void) {
  int sum;
  MPI_Sendrecv(out, kLarge, MPI_BYTE, (rank + 1) % size, 0, in, kLarge, MPI_BYTE,
               (rank + size - 1) % size, 0, WORLD, MPI_STATUS_IGNORE);
  MPI_Allreduce(&size, &sum, 1, MPI_INT, MPI_SUM, WORLD);
  if (rank == 0) printf("sum %d\n", sum);
  fflush(stdout);
}

static void Report(pid_t child) {
  int status;
  waitpid(child, &status, 0);
  printf("status %d\n", status);
  fflush(stdout);
}

static void children(void) {
  for (int kind = 0; kind < 3; ++kind) {
    const pid_t child = fork();
    if (child == 0 && kind == 0) _exit(4);
    if (child == 0 && kind == 1) execlp("echo", "echo", "from exec", NULL);
    if (child == 0) abort();
    Report(child);
  }
  // NOLINTNEXTLINE(bugprone-command-processor): it is what is being tested.
  printf("system %d\n", system("echo from system; exit 5"));
  exchange();
}

static void Finalize(void) {
  exchange();
  MPI_Finalize();
}

static void at_exit(void) {
  atexit(Finalize);
  exit(0);
}

static sigjmp_buf recovery;
static char* guarded;

static void OnFault(int signal, siginfo_t* info, void* context) {
  if (info->si_addr != guarded) siglongjmp(recovery, 1);
  mprotect(guarded, 1, PROT_READ | PROT_WRITE);
}

static void InstallHandler(void) {
  const struct sigaction action = {.sa_sigaction = OnFault, .sa_flags = SA_SIGINFO};
  sigaction(SIGSEGV, &action, NULL);
}

static void faults(void) {
  guarded = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  int jumps = 0;
  for (int i = 0; i < 100; ++i) {
    mprotect(guarded, 1, PROT_NONE);
    errno = EDOM;
    ++*guarded;
    REQUIRE(errno == EDOM);
    if (sigsetjmp(recovery, 1) == 0) *(volatile char*)8 = 0;
    ++jumps;
  }
  printf("repaired %d, jumped %d\n", *guarded, jumps);
  exchange();
}

static void late_handler(void) {
  InstallHandler();
  faults();
}

static void crash(void) { *(volatile char*)8 = 0; }

static sighandler_t earlier;

// Having only the number, it leaves anything in the registers of the other two arguments.
static void Chain(int number) {
  if (earlier != SIG_DFL) ((void (*)(int, long, long))(void (*)(void))earlier)(number, 1, 1);
  signal(number, SIG_DFL);
  raise(number);
}

static void chained(void) {
  earlier = signal(SIGFPE, Chain);
  raise(SIGFPE);
}

// This loses SA_SIGINFO, without which the kernel does not fill the siginfo_t.
static void restored(void) {
  signal(SIGSEGV, signal(SIGSEGV, SIG_IGN));
  crash();
}

static void loading_threads(void) {
  alarm(100);  // Against a deadlock.
  REQUIRE(dlopen("/no/such/library.so", RTLD_NOW) == NULL);
  MPI_Bcast(in, 1, MPI_BYTE, 0, WORLD);
  REQUIRE(dlerror() != NULL);
  REQUIRE(dlopen(getenv("PLUGIN"), RTLD_NOW) != NULL);
}

// A weak reference, as from a program that runs on older MPIs too.
extern int MPI_Comm_flush_buffer(MPI_Comm) __attribute__((weak));

static void optional(void) {
  printf("%d %d %d\n", MPI_Comm_flush_buffer != NULL, dlsym(RTLD_DEFAULT, "MPI_Send_c") != NULL,
         dlsym(RTLD_DEFAULT, "MPI_Send") != NULL);
}

int main(int argc, char** argv) {
  const struct Mode modes[] = {MODE(exchange),
                               MODE(children),
                               MODE(at_exit),
                               MODE(faults),
                               MODE(crash),
                               MODE(late_handler),
                               MODE(optional),
                               MODE(chained),
                               MODE(restored),
                               MODE(loading_threads),
                               {0}};
  if (strcmp(argv[1], "faults") == 0) InstallHandler();
  return RunMode(argc, argv, modes);
}
