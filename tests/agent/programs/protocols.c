#include <unistd.h>

#include "modes.h"

// Waits outside MPI, so that nothing progresses meanwhile.
static void AwaitFile(const char* name) {
  while (access(name, F_OK) != 0) usleep(1000);
}

static void MakeFile(const char* name) { fclose(fopen(name, "w")); }

// Both receives are posted before anything is sent, and their data moves inside a third call.
static void rendezvous(void) {
  MPI_Request both[2];
  if (rank == 1) {
    MPI_Irecv(in, kLarge / 2, MPI_BYTE, 0, 1, WORLD, &both[0]);               // @first
    MPI_Irecv(in + kLarge / 2, kLarge / 4, MPI_BYTE, 0, 2, WORLD, &both[1]);  // @second
    MakeFile("posted");
  } else {
    AwaitFile("posted");
    MPI_Isend(out, kLarge / 4, MPI_BYTE, 1, 2, WORLD, &both[1]);  // @send_second
    MPI_Isend(out, kLarge / 2, MPI_BYTE, 1, 1, WORLD, &both[0]);  // @send_first
  }
  MPI_Waitall(2, both, MPI_STATUSES_IGNORE);
}

// The receiver sleeps until the transport's queue is full.
static void flood(void) {
  enum { kMessages = 2000 };
  static MPI_Request all[kMessages];
  MPI_Barrier(WORLD);
  if (rank == 0) {
    for (int i = 0; i < kMessages; ++i) MPI_Isend(out, 8, MPI_BYTE, 1, 1, WORLD, &all[i]);
    MakeFile("queued");
    MPI_Waitall(kMessages, all, MPI_STATUSES_IGNORE);
  } else {
    AwaitFile("queued");
    for (int i = 0; i < kMessages; ++i) MPI_Recv(in, 8, MPI_BYTE, 0, 1, WORLD, MPI_STATUS_IGNORE);
  }
}

static void small(void) {
  if (rank == 0) MPI_Send(out, 8, MPI_BYTE, 2, 1, WORLD);
  if (rank == 2) MPI_Recv(in, 8, MPI_BYTE, 0, 1, WORLD, MPI_STATUS_IGNORE);
}

int main(int argc, char** argv) {
  const struct Mode modes[] = {MODE(rendezvous), MODE(flood), MODE(small), {0}};
  return RunMode(argc, argv, modes);
}
