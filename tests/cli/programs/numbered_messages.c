// Ranks 1 and 2 send to rank 0, which receives in every way and out of order. The n-th message with
// one sender, communicator and tag has n bytes. The argument is the number of rounds.
#include <mpi.h>
#include <stdlib.h>

enum { kBurst = 4, kWays = 6, kLongest = 1 << 16, kGo = 100 };

static char buffers[2 * kBurst][kLongest];

static void Receive(int way, MPI_Comm comm, int round) {
  MPI_Request requests[2 * kBurst];
  for (int i = 0; i < 2 * kBurst; ++i) {
    const int source = way == 3 || (way == 4 && (i + round) % 3 == 0 && i < kBurst)
                           ? MPI_ANY_SOURCE
                           : 1 + (i / kBurst);
    requests[i] = MPI_REQUEST_NULL;
    if (way == 0) {
      MPI_Recv(buffers[i], kLongest, MPI_BYTE, MPI_ANY_SOURCE, way, comm, MPI_STATUS_IGNORE);
    } else if (way == 1) {
      MPI_Message message;
      MPI_Mprobe(source, way, comm, &message, MPI_STATUS_IGNORE);
      MPI_Mrecv(buffers[i], kLongest, MPI_BYTE, &message, MPI_STATUS_IGNORE);
    } else if (way == 5) {
      MPI_Recv_init(buffers[i], kLongest, MPI_BYTE, source, way, comm, &requests[i]);
      MPI_Start(&requests[i]);
    } else {
      MPI_Irecv(buffers[i], kLongest, MPI_BYTE, source, way, comm, &requests[i]);
    }
    // The wildcards of way 4 can then take only the messages of rank 1.
    if (way == 4 && i == kBurst - 1) MPI_Ssend(NULL, 0, MPI_BYTE, 1, kGo, comm);
  }
  if (way == 4) MPI_Send(NULL, 0, MPI_BYTE, 2, kGo, comm);
  for (int i = 0; i < 2 * kBurst; ++i) {
    MPI_Request* request = &requests[way == 3 ? i : ((5 * i) + round) % (2 * kBurst)];
    MPI_Wait(request, MPI_STATUS_IGNORE);
    if (way == 5) MPI_Request_free(request);
  }
}

static void Send(int way, MPI_Comm comm, int round, int rank) {
  if (way == 4 && rank == 2) MPI_Recv(NULL, 0, MPI_BYTE, 0, kGo, comm, MPI_STATUS_IGNORE);
  for (int i = 0; i < kBurst; ++i) {
    const int bytes = (round * kBurst) + i + 1;
    MPI_Request request;
    if (i % 2 == 0) {
      MPI_Send(buffers[i], bytes, MPI_BYTE, 0, way, comm);
    } else {
      MPI_Isend(buffers[i], bytes, MPI_BYTE, 0, way, comm, &request);
      MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
  }
  if (way == 4 && rank == 1) MPI_Recv(NULL, 0, MPI_BYTE, 0, kGo, comm, MPI_STATUS_IGNORE);
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm comms[2] = {MPI_COMM_WORLD};
  MPI_Comm_dup(MPI_COMM_WORLD, &comms[1]);
  for (int round = 0; round < strtol(argv[1], NULL, 10); ++round) {
    for (int i = 0; i < 2 * kWays; ++i) {
      if (rank == 0) {
        Receive(i / 2, comms[i % 2], round);
      } else {
        Send(i / 2, comms[i % 2], round, rank);
      }
    }
  }
  MPI_Comm_free(&comms[1]);
  MPI_Finalize();
  return 0;
}
