// Runs programs/ending.c and checks what every kind of end has in common.
#pragma once

#include <filesystem>
#include <memory>
#include <nlohmann/json.hpp>
#include <string>
#include <tuple>
#include <vector>

#include "tests/support/command.h"
#include "tests/support/mpi.h"

namespace uctrace::test {

// The line of ending.c with this marker.
int EndingLine(const std::string& marker);

// The same job without uctrace. It runs in the background, in a directory of its own.
std::unique_ptr<BackgroundCommand> StartBare(const Mpi& mpi, const Argv& command);

// Leaves out the lines of `run` and the agent's frame in a backtrace, and ignores pids and
// addresses.
void ExpectSameEnd(const Outcome& recorded, const Outcome& bare);

// What `list` says of one rank's dumps of one kind, for a work path with one job.
std::vector<nlohmann::json> DumpsOf(const std::filesystem::path& work, int rank,
                                    const std::string& kind);

// The directory's name, its files and the form of their text.
void ExpectWellFormed(const nlohmann::json& dump);

// That a directory of rank 1 holds all its sends, and returns the MPI calls that follow them.
std::vector<std::string> CallsAfterSends(const std::filesystem::path& directory);

std::vector<std::string> LinesOf(const std::string& text);

// The lines in which the regular expression finds nothing.
std::string WithoutLines(const std::string& text, const char* pattern);

// Names a test after its parameters: mpich_inside_abort.
struct NameOfCombination {
  template <typename... Parts>
  std::string operator()(const testing::TestParamInfo<std::tuple<Parts...>>& info) const {
    const auto join = [](const Parts&... parts) {
      return (("_" + testing::PrintToString(parts)) + ...);
    };
    return std::apply(join, info.param).substr(1);
  }
};

}  // namespace uctrace::test
