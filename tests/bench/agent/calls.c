// Times MPI calls in one rank that talks to itself, where nothing hides the agent's cost.
// Usage: calls PATTERN [COUNT]. Prints one figure, in nanoseconds.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { kBatches = 60, kBatch = 10000, kMost = 10000, kSamples = 1000000, kUnsentTag = 30000 };

enum { kNeighbours = 6, kLargestFace = 2048 };

static MPI_Comm comms[kMost];
static MPI_Request requests[kMost];
static long buffers[kMost];
static long out, in;
static int count = 1;

static double Now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static void Exchange(MPI_Comm comm) {
  MPI_Send(&out, 1, MPI_LONG, 0, 7, comm);
  MPI_Recv(&in, 1, MPI_LONG, 0, 7, comm, MPI_STATUS_IGNORE);
}

// Each message takes the next communicator, so that no cache of the last one helps.
static void Messages(void) {
  for (int i = 0, next = 0; i < kBatch; ++i, next = next + 1 == count ? 0 : next + 1) {
    Exchange(comms[next]);
  }
}

// Finishes the oldest of the pending receives and posts it again.
static void Requests(void) {
  static int next;
  for (int i = 0; i < kBatch; ++i, next = next + 1 == count ? 0 : next + 1) {
    MPI_Send(&out, 1, MPI_LONG, 0, 7, MPI_COMM_WORLD);
    MPI_Wait(&requests[next], MPI_STATUS_IGNORE);
    MPI_Irecv(&buffers[next], 1, MPI_LONG, 0, 7, MPI_COMM_WORLD, &requests[next]);
  }
}

// Six neighbours, to each of which a message of up to 2 KiB goes.
static void PostHalo(int step) {
  static char faces[2 * kNeighbours][kLargestFace];
  for (int n = 0; n < kNeighbours; ++n) {
    MPI_Irecv(faces[n], kLargestFace, MPI_BYTE, 0, n, MPI_COMM_WORLD, &requests[n]);
  }
  for (int n = 0; n < kNeighbours; ++n) {
    MPI_Isend(faces[kNeighbours + n], 8 + (step + n) * 337 % (kLargestFace - 8), MPI_BYTE, 0, n,
              MPI_COMM_WORLD, &requests[kNeighbours + n]);
  }
}

static void Halos(void) {
  for (int i = 0; i < kBatch; i += kNeighbours) {
    PostHalo(i);
    MPI_Waitall(2 * kNeighbours, requests, MPI_STATUSES_IGNORE);
  }
}

static void HalosOneByOne(void) {
  for (int i = 0, index; i < kBatch; i += kNeighbours) {
    PostHalo(i);
    for (int left = 2 * kNeighbours; left > 0; --left) {
      MPI_Waitany(2 * kNeighbours, requests, &index, MPI_STATUS_IGNORE);
    }
  }
}

static void Tests(void) {
  for (int i = 0, flag; i < kBatch; ++i) MPI_Test(&requests[0], &flag, MPI_STATUS_IGNORE);
}

static void Probes(void) {
  for (int i = 0, flag; i < kBatch; ++i) {
    MPI_Iprobe(0, kUnsentTag, MPI_COMM_WORLD, &flag, MPI_STATUS_IGNORE);
  }
}

static void BothPolls(void) {
  for (int i = 0, flag; i < kBatch; i += 2) {
    MPI_Test(&requests[0], &flag, MPI_STATUS_IGNORE);
    MPI_Iprobe(0, kUnsentTag, MPI_COMM_WORLD, &flag, MPI_STATUS_IGNORE);
  }
}

// As HPCC's RandomAccess: a test for each update, and an exchange after about a thousand.
static void Updates(void) {
  for (int i = 1, index, flag; i <= kBatch; ++i) {
    MPI_Status status;
    MPI_Testany(count, requests, &index, &flag, &status);
    if (flag) MPI_Irecv(&buffers[index], 1, MPI_LONG, 0, 7, MPI_COMM_WORLD, &requests[index]);
    if (i % 1000 != 500) continue;
    static MPI_Request sent = MPI_REQUEST_NULL;
    MPI_Test(&sent, &flag, MPI_STATUS_IGNORE);
    if (flag) MPI_Isend(&out, 1, MPI_LONG, 0, 7, MPI_COMM_WORLD, &sent);
  }
}

static double BestBatch(void (*batch)(void)) {
  double best = 1e18;
  for (int i = 0; i < kBatches; ++i) {
    const double start = Now();
    batch();
    const double each = (Now() - start) / kBatch;
    if (each < best) best = each;
  }
  return best;
}

static double WithPendingReceives(void (*batch)(void)) {
  for (int i = 0; i < count; ++i) {
    MPI_Irecv(&buffers[i], 1, MPI_LONG, 0, 7, MPI_COMM_WORLD, &requests[i]);
  }
  const double each = BestBatch(batch);
  for (int i = 0; i < count; ++i) MPI_Send(&out, 1, MPI_LONG, 0, 7, MPI_COMM_WORLD);
  for (int i = 0; i < count; ++i) MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
  return each;
}

static double OverCommunicators(void) {
  for (int i = 0; i < count; ++i) MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
  const double each = BestBatch(Messages);
  for (int i = 0; i < count; ++i) MPI_Comm_free(&comms[i]);
  return each;
}

static int Ascending(const void* left, const void* right) {
  return (*(const float*)left > *(const float*)right) -
         (*(const float*)left < *(const float*)right);
}

// From the very first message on, so that it includes the first touch of every page of the ring.
static double Tail(void) {
  static float samples[kSamples];
  memset(samples, 1, sizeof samples);
  for (int i = 0; i < kSamples; ++i) {
    const double start = Now();
    Exchange(MPI_COMM_WORLD);
    samples[i] = (float)(Now() - start);
  }
  qsort(samples, kSamples, sizeof samples[0], Ascending);
  return samples[kSamples - kSamples / 1000];
}

int main(int argc, char** argv) {
  const char* pattern = argc > 1 ? argv[1] : "";
  if (argc > 2) count = (int)strtol(argv[2], NULL, 10);
  if (count < 1 || count > kMost) return 2;
  const double start = Now();
  int level = strcmp(pattern, "threaded") == 0 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE;
  MPI_Init_thread(&argc, &argv, level, &level);
  const double figure = !strcmp(pattern, "init")       ? Now() - start
                        : !strcmp(pattern, "messages") ? OverCommunicators()
                        : !strcmp(pattern, "requests") ? WithPendingReceives(Requests)
                        : !strcmp(pattern, "test")     ? WithPendingReceives(Tests)
                        : !strcmp(pattern, "threaded") ? WithPendingReceives(Tests)
                        : !strcmp(pattern, "updates")  ? WithPendingReceives(Updates)
                        : !strcmp(pattern, "iprobe")   ? BestBatch(Probes)
                        : !strcmp(pattern, "both")     ? WithPendingReceives(BothPolls)
                        : !strcmp(pattern, "halo")     ? BestBatch(Halos)
                        : !strcmp(pattern, "waitany")  ? BestBatch(HalosOneByOne)
                        : !strcmp(pattern, "tail")     ? Tail()
                                                       : -1;
  MPI_Finalize();
  if (figure < 0) return 2;
  printf("%.2f\n", figure);
  return 0;
}
