// leftovers CASE tidy|sloppy: what a job leaves behind, and a twin that leaves nothing.
#include <mpi.h>
#include <signal.h>
#include <string.h>

static int rank, size, tidy, value;

static void handles(void) {
  for (int step = 0; step < 100; ++step) {
    MPI_Datatype kept, freed;
    MPI_Type_contiguous(2, MPI_INT, &freed);
    MPI_Type_free(&freed);
    MPI_Type_contiguous(3, MPI_INT, &kept);  // datatype
    if (tidy || rank == 0) MPI_Type_free(&kept);
  }
}

static void requests(void) {
  for (int step = 0; step < 80; ++step) {
    MPI_Request request;
    if (rank == 0) {
      MPI_Isend(&value, 1, MPI_INT, 1, 0, MPI_COMM_WORLD, &request);  // request
      if (tidy) MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else {
      MPI_Recv(&value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
  }
}

// On a communicator in which the ranks have other numbers, and with a wildcard receive.
static void message(void) {
  MPI_Comm reversed;
  MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &reversed);
  if (rank == 1) {
    MPI_Send(&value, 1, MPI_INT, 1, 5, reversed);
    MPI_Send(&value, 1, MPI_INT, 1, 6, reversed);  // unmatched
  } else {
    MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 5, reversed, MPI_STATUS_IGNORE);
    if (tidy)
      MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, reversed, MPI_STATUS_IGNORE);
  }
}

// Rank 2 sends twice what rank 0 takes from it, and then the job dies.
static void backlog(void) {
  for (int step = 0; step < 150; ++step) {
    if (rank != 0) MPI_Send(&value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
    if (rank == 2) MPI_Send(&value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);  // surplus
    for (int i = 1; rank == 0 && i < (tidy ? 4 : 3); ++i) {
      MPI_Recv(&value, 1, MPI_INT, i == 1 ? 1 : 2, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
  }
  // The senders enter their last call before rank 0 dies. After a later one, the surplus could have
  // been sent to a dead rank, which is no backlog.
  if (rank != 0) {
    MPI_Sendrecv_replace(&value, 1, MPI_INT, 0, 1, 0, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }
  for (int sender = 1; sender < size; ++sender) {
    MPI_Recv(&value, 1, MPI_INT, sender, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }
  raise(SIGKILL);
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  tidy = !strcmp(argv[2], "tidy");
  if (!strcmp(argv[1], "handles")) handles();
  if (!strcmp(argv[1], "requests")) requests();
  if (!strcmp(argv[1], "message")) message();
  if (!strcmp(argv[1], "backlog")) backlog();
  MPI_Barrier(MPI_COMM_WORLD);
  return MPI_Finalize();
}
