// The MPI and UCX installations that the one agent must serve, and building programs for them.
#pragma once

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "tests/support/isolated_test.h"
#include "tests/support/mpi.h"

namespace uctrace::test {

struct Stack {
  Mpi mpi;
  Argv c;
  Argv fortran;
  std::string python;  // With mpi4py for this MPI; empty if there is none.
  std::string mpi_version;
  std::string ucx_version;

  bool IsOpenMpi() const { return mpi.name.starts_with("openmpi"); }
};

// Debian's two, then the two that scripts/newer-stacks installs.
std::vector<Stack> AllStacks();

// Those, and MPICH 5 under the standard ABI, which has no Fortran.
std::vector<Stack> AllAbis();

void PrintTo(const Stack& stack, std::ostream* stream);

std::string SourcePath(const std::string& source);  // Below tests/agent/programs.

// Compiles into the working directory and returns the output's path. Throws on failure.
std::string Compile(const Argv& compiler, const std::string& source, const Argv& flags = {});

// Skips the test if its stack is not installed.
class StackTest : public IsolatedTest, public testing::WithParamInterface<Stack> {
 protected:
  void SetUp() override;

  static const Stack& stack() { return GetParam(); }
};

#define INSTANTIATE_FOR_EACH_STACK(suite)                                            \
  INSTANTIATE_TEST_SUITE_P(, suite, testing::ValuesIn(::uctrace::test::AllStacks()), \
                           testing::PrintToStringParamName())

#define INSTANTIATE_FOR_EACH_ABI(suite)                                            \
  INSTANTIATE_TEST_SUITE_P(, suite, testing::ValuesIn(::uctrace::test::AllAbis()), \
                           testing::PrintToStringParamName())

}  // namespace uctrace::test
