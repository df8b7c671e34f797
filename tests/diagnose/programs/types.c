// types wrong|right: rank 0 sends to rank 1. Only with `wrong` does a message change its meaning.
#include <mpi.h>
#include <string.h>

static int rank;
static double buffers[2][16];

static void pass(MPI_Datatype sent, int count, MPI_Datatype taken, int room, int tag) {
  if (rank == 0) MPI_Send(buffers[0], count, sent, 1, tag, MPI_COMM_WORLD);  // send
  if (rank == 1) MPI_Recv(buffers[0], room, taken, 0, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

// The last receive to end is not that of the last send.
static void end_out_of_order(void) {
  const MPI_Datatype types[] = {MPI_FLOAT, MPI_INT};
  MPI_Request requests[2];
  for (int i = 0; i < 2; ++i) {
    if (rank == 0) MPI_Isend(buffers[i], 1, types[i], 1, 9, MPI_COMM_WORLD, &requests[i]);
    if (rank == 1) MPI_Irecv(buffers[i], 1, types[i], 0, 9, MPI_COMM_WORLD, &requests[i]);
  }
  for (int i = 1; i >= 0; --i) MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Datatype column;
  MPI_Type_vector(4, 1, 2, MPI_DOUBLE, &column);
  MPI_Type_commit(&column);
  pass(column, 1, strcmp(argv[1], "wrong") == 0 ? MPI_LONG_LONG : MPI_DOUBLE, 4, 1);
  pass(MPI_INT, 2, MPI_BYTE, 8, 2);
  pass(MPI_DOUBLE, 1, MPI_PACKED, 64, 3);
  pass(MPI_INT32_T, 2, MPI_UNSIGNED, 2, 4);
  pass(MPI_C_DOUBLE_COMPLEX, 1, MPI_DOUBLE, 2, 5);
  pass(MPI_FLOAT, 0, MPI_INT, 1, 6);
  pass(MPI_2INT, 1, MPI_INT, 2, 7);
  end_out_of_order();
  MPI_Type_free(&column);
  return MPI_Finalize();
}
