// An MPI job whose threads wait in system calls from before MPI_Init until after MPI_Finalize. It
// ends with 99 if one of them is cut short.
// Usage: sleepers FILE. The ranks exchange messages until FILE exists.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <mpi.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/sem.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

enum { kHourMs = 3600 * 1000 };

static int epoll;
static int semaphores;

static struct timespec span(int ms) { return (struct timespec){ms / 1000, ms % 1000 * 1000000L}; }

static struct timeval coarse_span(int ms) { return (struct timeval){ms / 1000, ms % 1000 * 1000L}; }

static double now_ms(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

// Each waits for something that never comes, and is true if it ended as a timeout does.

static int in_epoll(int ms) { return epoll_wait(epoll, &(struct epoll_event){0}, 1, ms) == 0; }

static int in_poll(int ms) { return poll(NULL, 0, ms) == 0; }

static int in_select(int ms) {
  struct timeval time = coarse_span(ms);
  return select(0, NULL, NULL, NULL, &time) == 0;
}

static int in_nanosleep(int ms) {
  const struct timespec time = span(ms);
  return nanosleep(&time, NULL) == 0;
}

static int in_sigtimedwait(int ms) {
  const struct timespec time = span(ms);
  sigset_t none;
  sigemptyset(&none);
  return sigtimedwait(&none, NULL, &time) < 0 && errno == EAGAIN;
}

static int in_semtimedop(int ms) {
  const struct timespec time = span(ms);
  return semtimedop(semaphores, &(struct sembuf){.sem_op = -1}, 1, &time) < 0 && errno == EAGAIN;
}

static int in_futex(int ms) {
  sem_t never;
  sem_init(&never, 0, 0);
  const struct timespec time = span(ms);
  struct timespec end;
  clock_gettime(CLOCK_MONOTONIC, &end);
  end.tv_sec += time.tv_sec + (end.tv_nsec + time.tv_nsec) / 1000000000;
  end.tv_nsec = (end.tv_nsec + time.tv_nsec) % 1000000000;
  return sem_clockwait(&never, CLOCK_MONOTONIC, &end) < 0 && errno == ETIMEDOUT;
}

static int in_socket(int ms, int by_recv) {
  const struct timeval time = coarse_span(ms);
  int ends[2];
  char byte = 0;
  socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
  setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &time, sizeof time);
  const ssize_t got = by_recv ? recv(ends[0], &byte, 1, 0) : read(ends[0], &byte, 1);
  if (got >= 0 || errno != EAGAIN) return 0;
  return close(ends[0]) == 0 && close(ends[1]) == 0;
}

static int in_read(int ms) { return in_socket(ms, 0); }
static int in_recv(int ms) { return in_socket(ms, 1); }

struct wait {
  const char* name;
  int (*times_out)(int ms);
};

static const struct wait kWaits[] = {{"epoll_wait", in_epoll},
                                     {"poll", in_poll},
                                     {"select", in_select},
                                     {"nanosleep", in_nanosleep},
                                     {"sigtimedwait", in_sigtimedwait},
                                     {"semtimedop", in_semtimedop},
                                     {"futex", in_futex},
                                     {"read", in_read},
                                     {"recv", in_recv}};
enum { kWaitCount = sizeof kWaits / sizeof *kWaits };

static void fail(const struct wait* wait) {
  fprintf(stderr, "%s was interrupted: %s\n", wait->name, strerror(errno));
  _exit(99);
}

static void* sleep_long(void* argument) {
  const struct wait* wait = argument;
  pthread_setname_np(pthread_self(), wait->name);
  wait->times_out(kHourMs);
  fail(wait);
  return NULL;
}

// A pending signal or stop would end such a read early.
static void* read_much(void* unused) {
  static char buffer[64 << 20];
  pthread_setname_np(pthread_self(), "read_much");
  const int zeros = open("/dev/zero", O_RDONLY);
  while (read(zeros, buffer, sizeof buffer) == sizeof buffer) usleep(1000);
  fail(&(struct wait){.name = "a long read"});
  return unused;
}

// It is often seen running, and is inside its next call a moment later.
static void* sleep_restlessly(void* first) {
  for (int i = (int)((const struct wait*)first - kWaits);; i = (i + 1) % kWaitCount) {
    for (const double end = now_ms() + 0.2; now_ms() < end;) continue;
    if (!kWaits[i].times_out(1)) fail(&kWaits[i]);
  }
  return NULL;
}

int main(int argc, char** argv) {
  epoll = epoll_create1(0);
  semaphores = semget(IPC_PRIVATE, 1, 0600);
  pthread_t thread;
  for (int i = 0; i < kWaitCount; ++i) {
    pthread_create(&thread, NULL, sleep_long, (void*)&kWaits[i]);
    if (i % 3 == 0) pthread_create(&thread, NULL, sleep_restlessly, (void*)&kWaits[i]);
  }
  pthread_create(&thread, NULL, read_much, NULL);
  int provided = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
  for (int done = 0; !done; usleep(1000)) {
    done = access(argv[1], F_OK) == 0;
    MPI_Allreduce(MPI_IN_PLACE, &done, 1, MPI_INT, MPI_LAND, MPI_COMM_WORLD);
  }
  MPI_Finalize();
  dprintf(STDOUT_FILENO, "no call was interrupted\n");
  return 0;
}
