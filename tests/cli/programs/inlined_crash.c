// Rank 1 receives a large message and then faults in an inlined function. Rank 0 waits for it.
#include <mpi.h>

static int* volatile nowhere;
static char block[1 << 20];

static inline __attribute__((always_inline)) void store(int value) {
  *nowhere = value;  // @fault
}

static __attribute__((noinline)) void update(int value) {
  store(value);  // @inlined
}

static __attribute__((noinline)) void send_block(void) {
  MPI_Send(block, sizeof block, MPI_CHAR, 1, 3, MPI_COMM_WORLD);
}

int main(int argc, char** argv) {
  int rank;
  MPI_Request request;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (rank == 0) {
    send_block();  // @sender
  } else {
    MPI_Irecv(block, sizeof block, MPI_CHAR, 0, 3, MPI_COMM_WORLD, &request);  // @receive
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    update(rank);  // @call
  }
  MPI_Barrier(MPI_COMM_WORLD);
  return MPI_Finalize();
}
