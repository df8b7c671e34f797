// types CASE: rank 0 gives data to the others. Only in the case `right` do they keep their meaning.
#include <mpi.h>
#include <string.h>

static const char* name;
static int rank;
static double buffers[2][16];

static MPI_Datatype in_case(const char* wanted, MPI_Datatype wrong, MPI_Datatype right) {
  return strcmp(name, wanted) == 0 ? wrong : right;
}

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
  for (int i = 1; i >= 0 && rank < 2; --i) MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
}

static void stream(MPI_Datatype taken) {
  for (int step = 0; step < 5 && rank < 2; ++step) {
    MPI_Request request;
    if (rank == 0) MPI_Isend(buffers[0], 2, MPI_FLOAT, 1, 10, MPI_COMM_WORLD, &request);
    if (rank == 1) MPI_Irecv(buffers[0], 2, taken, 0, 10, MPI_COMM_WORLD, &request);  // stream
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  }
}

static MPI_Datatype record_of(MPI_Datatype first, MPI_Datatype second) {
  MPI_Datatype record;
  MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 8}, (MPI_Datatype[]){first, second},
                         &record);
  MPI_Type_commit(&record);
  return record;
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  name = argv[1];
  MPI_Datatype column;
  MPI_Type_vector(4, 1, 2, MPI_DOUBLE, &column);
  MPI_Type_commit(&column);
  const MPI_Datatype record = record_of(MPI_INT, MPI_DOUBLE);
  pass(column, 1, in_case("derived", MPI_LONG_LONG, MPI_DOUBLE), 4, 1);
  pass(MPI_INT, 2, MPI_BYTE, 8, 2);
  pass(MPI_DOUBLE, 1, MPI_PACKED, 64, 3);
  pass(MPI_INT32_T, 2, MPI_UNSIGNED, 2, 4);
  pass(MPI_C_DOUBLE_COMPLEX, 1, MPI_DOUBLE, 2, 5);
  pass(MPI_FLOAT, 0, MPI_INT, 1, 6);
  pass(MPI_2INT, 1, MPI_INT, 2, 7);
  pass(record, 2,
       in_case("structure", record_of(MPI_DOUBLE, MPI_INT), record_of(MPI_INT32_T, MPI_DOUBLE)), 2,
       8);
  pass(MPI_INT, 1, record, 1, 11);  // It fills only the first member.
  pass(record_of(MPI_BYTE, MPI_DOUBLE), 1, record_of(MPI_CHAR, MPI_DOUBLE), 1, 12);
  end_out_of_order();
  stream(in_case("nonblocking", MPI_INT, MPI_FLOAT));
  const MPI_Datatype mine = rank == 2 ? in_case("collective", MPI_LONG_LONG, MPI_DOUBLE) : column;
  MPI_Bcast(buffers[0], rank == 2 ? 4 : 1, mine, 0, MPI_COMM_WORLD);  // broadcast
  MPI_Allgather(buffers[0], 2, MPI_INT, buffers[1], 2, in_case("gathered", MPI_FLOAT, MPI_INT),
                MPI_COMM_WORLD);
  MPI_Gatherv(buffers[0], rank == 1 ? 0 : 1,
              rank == 1 ? MPI_FLOAT : in_case("varying", MPI_FLOAT, MPI_INT), buffers[1],
              (int[]){1, 0, 1}, (int[]){0, 1, 2}, rank == 0 ? MPI_INT : MPI_DOUBLE, 0,
              MPI_COMM_WORLD);
  MPI_Allgather(MPI_IN_PLACE, 1, MPI_FLOAT, buffers[1], 1, MPI_INT, MPI_COMM_WORLD);
  for (int step = 0; step < 20; ++step) MPI_Barrier(MPI_COMM_WORLD);
  return MPI_Finalize();
}
