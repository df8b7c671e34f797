// Each rank sends messages to itself, of which number n has n % 251 bytes. Its arguments are steps.
#include <glob.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

// A little more than an eighth of a ring of 512 KiB, which is worth a block.
enum { kBurst = 210, kSizes = 251 };

static int rank = 0;
static long sent = 0;

static void send_messages(long count) {
  static char data[kSizes];
  for (; count > 0; --count, ++sent) {
    MPI_Send(data, (int)(sent % kSizes), MPI_CHAR, rank, 0, MPI_COMM_WORLD);
    MPI_Recv(data, kSizes, MPI_CHAR, rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }
}

static off_t size_of_trace(const char* work_path) {
  char pattern[4096];
  snprintf(pattern, sizeof pattern, "%s/atrace/.tracing_*_%d.*", work_path, getpid());
  glob_t found;
  struct stat status = {0};
  if (glob(pattern, 0, NULL, &found) == 0) stat(found.gl_pathv[0], &status);
  globfree(&found);
  return status.st_size;
}

// So that nothing is lost however busy the machine is.
static void send_as_drained(long bursts, const char* work_path) {
  for (; bursts > 0; --bursts) {
    const off_t before = size_of_trace(work_path);
    send_messages(kBurst);
    while (size_of_trace(work_path) <= before) usleep(200);
  }
}

int main(int argc, char** argv) {
  MPI_Init(NULL, NULL);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  const char* work_path = getenv("UCTRACE_WORK_PATH");
  for (int i = 1; i < argc; ++i) {
    char* value = strchr(argv[i], '=');
    if (value != NULL) *value++ = '\0';
#define STEP(name) if (strcmp(argv[i], name) == 0)
    STEP("in") work_path = value;
    STEP("bursts") send_as_drained(strtol(value, NULL, 10), work_path);
    STEP("rush") send_messages(strtol(value, NULL, 10));
    STEP("flood") {
      for (; access(value, F_OK) != 0; usleep(200)) send_messages(kBurst);
    }
    STEP("ready") dprintf(STDOUT_FILENO, "ready %d %d\n", rank, getpid());
    STEP("say") dprintf(STDOUT_FILENO, "%s\n", value);
    STEP("await") {
      while (access(value, F_OK) != 0) usleep(1000);
    }
    STEP("hang") MPI_Recv(NULL, 0, MPI_CHAR, MPI_ANY_SOURCE, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }
  MPI_Finalize();
  return 0;
}
