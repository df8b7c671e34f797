// A solver that says what it does through uctrace.h. It runs with or without uctrace.
#include <math.h>
#include <mpi.h>
#include <uctrace.h>

enum { kCells = 20000, kSteps = 200 };

struct state {
  int step;
  double middle;
};

static double cells[kCells + 2];

static void exchange(int rank, int size) {
  const int left = rank > 0 ? rank - 1 : MPI_PROC_NULL;
  const int right = rank < size - 1 ? rank + 1 : MPI_PROC_NULL;
  uctrace_begin("exchange");
  MPI_Sendrecv(&cells[kCells], 1, MPI_DOUBLE, right, 0, &cells[0], 1, MPI_DOUBLE, left, 0,
               MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPI_Sendrecv(&cells[1], 1, MPI_DOUBLE, left, 1, &cells[kCells + 1], 1, MPI_DOUBLE, right, 1,
               MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  uctrace_end("exchange");
}

// Returns the largest change.
static double relax(void) {
  double change = 0;
  uctrace_begin("relax");
  for (int i = 1; i <= kCells; ++i) {
    const double next = (cells[i - 1] + cells[i + 1]) / 2;
    if (fabs(next - cells[i]) > change) change = fabs(next - cells[i]);
    cells[i] = next;
  }
  uctrace_end("relax");
  return change;
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank, size;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  uctrace_object* notes = uctrace_text_object("notes", 100, 0);
  uctrace_object* states =
      uctrace_typed_object("states", 1000, sizeof(struct state), "int step; double middle");
  for (int i = 1; i <= kCells; ++i) cells[i] = (i + rank) % 7;
  for (int step = 1; step <= kSteps; ++step) {
    exchange(rank, size);
    const double change = relax();
    uctrace_point("change", change);
    if (!isfinite(change)) uctrace_dump();
    uctrace_record(states, &(struct state){step, cells[kCells / 2]});
    if (step % 100 == 0) uctrace_printf(notes, "step %d of %d is done", step, kSteps);
  }
  MPI_Finalize();
  return 0;
}
