// C++ exceptions in one of three ranks.
#include <stdexcept>

#include "tests/diagnose/programs/cases.h"

namespace {

template <typename Cell>
struct Grid {
  static void Check(bool bad) {
    if (bad) throw std::range_error("no such cell");  // uncaught: 1 // unwinding: 1
  }
};

struct Collective {
  ~Collective() { MPI_Bcast(large, sizeof large, MPI_BYTE, 0, WORLD); }
};

void uncaught() { Grid<double>::Check(faulty && rank == 1); }

void unwinding() {
  try {
    const Collective last;
    Grid<int>::Check(faulty && rank == 1);
    MPI_Allreduce(out, in, 1, MPI_INT, MPI_SUM, WORLD);
  } catch (const std::exception&) {
    MPI_Abort(WORLD, 1);
  }
}

// The exception is over when the rank crashes.
void caught() {
  try {
    Grid<char>::Check(true);
  } catch (const std::exception&) {
    in[0] = 1;
  }
  if (faulty && rank == 2) abort();  // caught: 2
}

}  // namespace

int main(int argc, char** argv) {
  const Case cases[] = {CASE(uncaught), CASE(unwinding), CASE(caught)};
  return RUN_CASES(cases);
}
