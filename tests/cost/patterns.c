// Ways in which applications call MPI, as one rank that talks to itself. Usage: patterns [NAME...]
// For each, `measured` makes some steps, and a line gives its name and how many messages or calls.
#include <mpi.h>
#include <stdio.h>
#include <string.h>

enum { kSteps = 2000, kFew = 6, kMany = 26, kComms = 8, kLargest = 2048 };

static char out[kMany][kLargest], in[kMany][kLargest];
static MPI_Request requests[2 * kMany], persistent_requests[2 * kFew];
static MPI_Comm comms[kComms];
static MPI_Datatype column;

static int SizeOf(unsigned step) { return (int)(8 + (step * 2654435761U >> 21) % (kLargest - 8)); }

// Posts a receive from each neighbour, and then a send to each.
static void Post(int step, int neighbours, int source, int first_tag, int comm_count) {
  for (int n = 0; n < neighbours; ++n) {
    MPI_Irecv(in[n], kLargest, MPI_BYTE, source, source == 0 ? first_tag + n : MPI_ANY_TAG,
              comms[n % comm_count], &requests[n]);
  }
  for (int n = 0; n < neighbours; ++n) {
    MPI_Isend(out[n], SizeOf(step + n), MPI_BYTE, 0, first_tag + n, comms[n % comm_count],
              &requests[neighbours + n]);
  }
}

static void Exchange(int step) {
  (void)step;
  MPI_Irecv(in[0], 8, MPI_BYTE, 0, 0, MPI_COMM_WORLD, requests);
  MPI_Send(out[0], 8, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
  MPI_Wait(requests, MPI_STATUS_IGNORE);
}

static void Pair(int step) {
  MPI_Irecv(in[0], kLargest, MPI_BYTE, 0, step % 4, MPI_COMM_WORLD, requests);
  MPI_Isend(out[0], SizeOf(step), MPI_BYTE, 0, step % 4, MPI_COMM_WORLD, requests + 1);
  MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}

static void Derived(int step) {
  MPI_Irecv(in[0], 1, column, 0, step % 4, MPI_COMM_WORLD, requests);
  MPI_Isend(out[0], 1, column, 0, step % 4, MPI_COMM_WORLD, requests + 1);
  MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}

static void Unexpected(int step) {
  MPI_Isend(out[0], SizeOf(step), MPI_BYTE, 0, 0, MPI_COMM_WORLD, requests);
  MPI_Recv(in[0], kLargest, MPI_BYTE, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPI_Wait(requests, MPI_STATUS_IGNORE);
}

static void Probed(int step) {
  MPI_Status found;
  MPI_Isend(out[0], SizeOf(step), MPI_BYTE, 0, 0, MPI_COMM_WORLD, requests);
  MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &found);
  MPI_Recv(in[0], kLargest, MPI_BYTE, 0, found.MPI_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPI_Wait(requests, MPI_STATUS_IGNORE);
}

static void Halo(int step) {
  Post(step, kFew, 0, 0, 1);
  MPI_Waitall(2 * kFew, requests, MPI_STATUSES_IGNORE);
}

static void Wildcards(int step) {
  Post(step, kFew, MPI_ANY_SOURCE, 0, 1);
  MPI_Waitall(2 * kFew, requests, MPI_STATUSES_IGNORE);
}

static void Communicators(int step) {
  Post(step, kMany, 0, 0, kComms);
  MPI_Waitall(2 * kMany, requests, MPI_STATUSES_IGNORE);
}

static void NewTags(int step) {
  Post(step, kFew, 0, step * kFew, 1);
  MPI_Waitall(2 * kFew, requests, MPI_STATUSES_IGNORE);
}

static void NewTagEach(int step) {
  MPI_Irecv(in[0], 8, MPI_BYTE, 0, step, MPI_COMM_WORLD, requests);
  MPI_Send(out[0], 8, MPI_BYTE, 0, step, MPI_COMM_WORLD);
  MPI_Wait(requests, MPI_STATUS_IGNORE);
}

static void Waitany(int step) {
  Post(step, kMany, 0, 0, 1);
  for (int left = 2 * kMany, index = 0; left > 0; --left) {
    MPI_Waitany(2 * kMany, requests, &index, MPI_STATUS_IGNORE);
  }
}

static void WaitanyForReceives(int step) {
  Post(step, kFew, 0, 0, 1);
  for (int left = kFew, index = 0; left > 0; --left) {
    MPI_Waitany(kFew, requests, &index, MPI_STATUS_IGNORE);
  }
  MPI_Waitall(kFew, requests + kFew, MPI_STATUSES_IGNORE);
}

static void Testsome(int step) {
  int indices[2 * kFew];
  Post(step, kFew, 0, 0, 1);
  for (int left = 2 * kFew, ended = 0; left > 0; left -= ended) {
    MPI_Testsome(2 * kFew, requests, &ended, indices, MPI_STATUSES_IGNORE);
  }
}

static void Sendrecv(int step) {
  MPI_Sendrecv(out[0], SizeOf(step), MPI_BYTE, 0, step % 16, in[0], kLargest, MPI_BYTE, 0,
               step % 16, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void Persistent(int step) {
  (void)step;
  MPI_Startall(2 * kFew, persistent_requests);
  MPI_Waitall(2 * kFew, persistent_requests, MPI_STATUSES_IGNORE);
}

static void Allreduce(int step) {
  MPI_Allreduce(out[0], in[0], 1, MPI_DOUBLE, MPI_SUM, comms[step % 2]);
}

static void Bcast(int step) { MPI_Bcast(out[0], 1 + step % 7, MPI_INT, 0, MPI_COMM_WORLD); }

static void Barrier(int step) { MPI_Barrier(comms[step % kComms]); }

static void Gather(int step) {
  (void)step;
  MPI_Gather(out[0], 4, MPI_INT, in[0], 4, MPI_INT, 0, MPI_COMM_WORLD);
}

static void Allgatherv(int step) {
  const int count = 4;
  const int displacement = 0;
  (void)step;
  MPI_Allgatherv(out[0], count, MPI_INT, in[0], &count, &displacement, MPI_INT, MPI_COMM_WORLD);
}

typedef struct {
  const char* name;
  void (*step)(int);
  int messages;  // 0 for a collective.
} Pattern;

static const Pattern kPatterns[] = {{"exchange", Exchange, 1},
                                    {"pair", Pair, 1},
                                    {"derived", Derived, 1},
                                    {"unexpected", Unexpected, 1},
                                    {"probed", Probed, 1},
                                    {"halo", Halo, kFew},
                                    {"wildcards", Wildcards, kFew},
                                    {"communicators", Communicators, kMany},
                                    {"new_tags", NewTags, kFew},
                                    {"new_tag_each", NewTagEach, 1},
                                    {"waitany", Waitany, kMany},
                                    {"waitany_receives", WaitanyForReceives, kFew},
                                    {"testsome", Testsome, kFew},
                                    {"sendrecv", Sendrecv, 1},
                                    {"persistent", Persistent, kFew},
                                    {"allreduce", Allreduce, 0},
                                    {"bcast", Bcast, 0},
                                    {"barrier", Barrier, 0},
                                    {"gather", Gather, 0},
                                    {"allgatherv", Allgatherv, 0}};

static void Repeat(const Pattern* pattern, int first, int steps) {
  for (int step = first; step < first + steps; ++step) pattern->step(step);
}

__attribute__((noinline)) void measured(const Pattern* pattern, int first, int steps) {
  Repeat(pattern, first, steps);
  __asm__ volatile("");  // No tail call, which would hide the function's end.
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  comms[0] = MPI_COMM_WORLD;
  for (int i = 1; i < kComms; ++i) MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
  MPI_Type_vector(8, 1, 4, MPI_DOUBLE, &column);
  MPI_Type_commit(&column);
  for (int n = 0; n < kFew; ++n) {
    MPI_Recv_init(in[n], 512, MPI_BYTE, 0, n, MPI_COMM_WORLD, &persistent_requests[n]);
    MPI_Send_init(out[n], 512, MPI_BYTE, 0, n, MPI_COMM_WORLD, &persistent_requests[kFew + n]);
  }
  for (size_t i = 0; i < sizeof kPatterns / sizeof *kPatterns; ++i) {
    const Pattern* pattern = &kPatterns[i];
    int wanted = argc == 1;
    for (int word = 1; word < argc; ++word) wanted |= strcmp(argv[word], pattern->name) == 0;
    if (!wanted) continue;
    const int each = pattern->messages > 0 ? pattern->messages : 1;
    const int steps = kSteps / each;
    Repeat(pattern, 0, 2 * steps);  // Enough new tags for rows to be retired.
    measured(pattern, 2 * steps, steps);
    printf("%s %d %s\n", pattern->name, steps * each,
           pattern->messages > 0 ? "message" : "collective");
  }
  return MPI_Finalize();
}
