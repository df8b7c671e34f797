// Usage: traffic mixed | steady FILE | hang FILE | hog | orphan
// Two ranks. `steady` and `hang` write their pid to FILE.RANK once they are under way, and `steady`
// ends when FILE.stop appears.
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { kRounds = 40, kSmall = 24, kMedium = 3000, kLarge = 300000, kPut = 70000 };

static char out[kLarge], in[kLarge];
static int peer;

// Each line moves a size of its own, so the size of a transfer tells which call it belongs to.
static void Mixed(void) {
  for (int round = 0; round < kRounds; ++round) {
    MPI_Request requests[14];
    MPI_Request* next = requests;
    for (int i = 0; i < 4; ++i) {
      MPI_Irecv(in, kSmall, MPI_BYTE, peer, 1, MPI_COMM_WORLD, next++);
      MPI_Isend(out, kSmall, MPI_BYTE, peer, 1, MPI_COMM_WORLD, next++);  // @small
    }
    static char medium[kMedium], large[kLarge];
    MPI_Irecv(medium, kMedium, MPI_BYTE, peer, 2, MPI_COMM_WORLD, next++);
    MPI_Isend(out, kMedium, MPI_BYTE, peer, 2, MPI_COMM_WORLD, next++);   // @medium
    MPI_Irecv(large, kLarge, MPI_BYTE, peer, 3, MPI_COMM_WORLD, next++);  // @large-receive
    MPI_Isend(out, kLarge, MPI_BYTE, peer, 3, MPI_COMM_WORLD, next++);    // @large-send
    MPI_Waitall((int)(next - requests), requests, MPI_STATUSES_IGNORE);
  }
  MPI_Win window;
  MPI_Win_create(in, kLarge, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
  MPI_Win_fence(0, window);
  for (int round = 0; round < kRounds; ++round) {
    MPI_Put(out, kPut, MPI_BYTE, peer, 0, kPut, MPI_BYTE, window);  // @put
    MPI_Win_fence(0, window);
  }
  MPI_Win_free(&window);
}

static void Mark(const char* file) {
  char own[4096];
  snprintf(own, sizeof own, "%s.%d", file, 1 - peer);
  FILE* mark = fopen(own, "w");
  if (mark == NULL) return;
  fprintf(mark, "%d\n", getpid());
  fclose(mark);
}

static void Steady(const char* file) {
  char stop_file[4096];
  snprintf(stop_file, sizeof stop_file, "%s.stop", file);
  for (int round = 0, stop = 0; !stop; ++round) {
    MPI_Sendrecv(out, kLarge / 4, MPI_BYTE, peer, 0, in, kLarge / 4, MPI_BYTE, peer, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (round == 10) Mark(file);
    stop = access(stop_file, F_OK) == 0;
    MPI_Allreduce(MPI_IN_PLACE, &stop, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
  }
}

static void Hog(void) {
  for (char* volatile block = NULL; peer == 0;) {
    block = malloc(kLarge);
    memset(block, 1, kLarge);
  }
  MPI_Barrier(MPI_COMM_WORLD);
}

static void Orphan(void) {
  if (peer == 0) raise(SIGKILL);
  sleep(1);
  MPI_Ssend(out, kSmall, MPI_BYTE, peer, 0, MPI_COMM_WORLD);
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &peer);
  peer = 1 - peer;
  MPI_Barrier(MPI_COMM_WORLD);
  if (strcmp(argv[1], "mixed") == 0) Mixed();
  if (strcmp(argv[1], "steady") == 0) Steady(argv[2]);
  if (strcmp(argv[1], "hog") == 0) Hog();
  if (strcmp(argv[1], "orphan") == 0) Orphan();
  if (strcmp(argv[1], "hang") == 0) {
    Mark(argv[2]);
    MPI_Recv(in, 1, MPI_BYTE, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);  // @hang
  }
  return MPI_Finalize();
}
