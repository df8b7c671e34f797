// Messages of derived datatypes.
#include <unistd.h>

#include "modes.h"

static MPI_Datatype Committed(MPI_Datatype type) {
  MPI_Type_commit(&type);
  return type;
}

static MPI_Datatype Struct(int first_count, MPI_Datatype first, int second_count,
                           MPI_Datatype second) {
  const int counts[] = {first_count, second_count};
  const MPI_Aint places[] = {0, 4096};
  const MPI_Datatype types[] = {first, second};
  MPI_Datatype made;
  MPI_Type_create_struct(2, counts, places, types, &made);
  return Committed(made);
}

static void Pass(int tag, int sent_count, MPI_Datatype sent, int count, MPI_Datatype received) {
  MPI_Request request;
  MPI_Irecv(in, count, received, 0, tag, WORLD, &request);
  MPI_Send(out, sent_count, sent, 0, tag, WORLD);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

// Each tag's message is sent as one datatype and received as another.
static void pairs(void) {
  MPI_Datatype column;
  MPI_Type_vector(4, 1, 8, MPI_INT, &column);
  Pass(0, 1, Committed(column), 4, MPI_INT);
  Pass(1, 4, MPI_INT, 4, MPI_FLOAT);
  Pass(2, 1, Struct(2, MPI_INT, 1, column), 6, MPI_INT);

  const MPI_Datatype particle = Struct(5, MPI_INT, 1, MPI_DOUBLE);
  Pass(3, 1, particle, 1, Struct(1, column, 1, Struct(1, MPI_INT, 1, MPI_DOUBLE)));
  Pass(4, 1, particle, 1, Struct(1, MPI_DOUBLE, 5, MPI_INT));

  // MPI gives the handle of a freed datatype to the next.
  for (int tag = 5; tag <= 6; ++tag) {
    MPI_Datatype two;
    MPI_Type_contiguous(2, tag == 5 ? MPI_SHORT : MPI_DOUBLE, &two);
    MPI_Type_commit(&two);
    Pass(tag, 1, two, 1, two);
    MPI_Type_free(&two);
  }

  MPI_Request request;
  MPI_Send_init(out, 1, particle, 0, 7, WORLD, &request);
  MPI_Start(&request);
  MPI_Recv(in, 1, particle, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, MPI_STATUS_IGNORE);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  MPI_Request_free(&request);
}

// Sends of 2 TiB, each after a small one. Nobody could receive them, so the rank just ends.
static void vast(void) {
  MPI_Datatype again;
  MPI_Type_vector(1 << 21, kLarge, 0, MPI_BYTE, &again);
  MPI_Type_commit(&again);
  MPI_Request requests[2];
  for (int tag = 0; tag < 2; ++tag) Pass(tag, 8, MPI_BYTE, 8, MPI_BYTE);
  MPI_Isend(out, 1, again, 0, 0, WORLD, &requests[0]);
  MPI_Send_init(out, 1, again, 0, 1, WORLD, &requests[1]);
  MPI_Start(&requests[1]);
  _exit(0);
}

int main(int argc, char** argv) {
  const struct Mode modes[] = {MODE(pairs), MODE(vast), {0}};
  return RunMode(argc, argv, modes);
}
