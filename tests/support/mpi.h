// The MPI stacks that tests run on.
#pragma once

#include <gtest/gtest.h>

#include <iosfwd>
#include <string>
#include <string_view>
#include <vector>

#include "tests/support/command.h"
#include "tests/support/isolated_test.h"

namespace uctrace::test {

// To add a stack, list it in AllMpis() and in UCTRACE_TEST_MPIS in CMakeLists.txt.
struct Mpi {
  std::string name;
  Argv launcher;  // Makes the job use UCX, whatever the number of cores.

  // The launcher's command line for `ranks` copies of `command`.
  Argv Launch(int ranks, const Argv& command) const;

  // The path of what uctrace_mpi_program(program ...) built for this stack.
  std::string Program(std::string_view program) const;

  // With or without uctrace, about one MPICH job in twelve hangs if UCX has only TCP.
  bool EndsOverTcp() const { return !name.starts_with("mpich"); }
};

const Mpi& OpenMpi();
const Mpi& Mpich();
std::vector<Mpi> AllMpis();

void PrintTo(const Mpi& mpi, std::ostream* stream);

// class Sends : public MpiTest {};
// TEST_P(Sends, AreCounted) { RunCommand(mpi().Launch(2, {mpi().Program("ring")})); }
// INSTANTIATE_FOR_EACH_MPI(Sends);
class MpiTest : public IsolatedTest, public testing::WithParamInterface<Mpi> {
 protected:
  static const Mpi& mpi() { return GetParam(); }
};

#define INSTANTIATE_FOR_EACH_MPI(suite)                                            \
  INSTANTIATE_TEST_SUITE_P(, suite, testing::ValuesIn(::uctrace::test::AllMpis()), \
                           testing::PrintToStringParamName())

}  // namespace uctrace::test
