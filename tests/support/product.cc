#include "tests/support/product.h"

#include <algorithm>
#include <ostream>
#include <stdexcept>

namespace uctrace::test {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> EntriesNamed(const fs::path& directory, const std::string& prefix) {
  std::vector<fs::path> paths;
  std::error_code absent;
  for (const fs::directory_entry& entry : fs::directory_iterator(directory, absent)) {
    if (entry.path().filename().string().starts_with(prefix)) paths.push_back(entry.path());
  }
  std::sort(paths.begin(), paths.end());
  return paths;
}

}  // namespace

std::string CtlPath() { return UCTRACE_BINARY_DIR "/bin/uctrace-ctl"; }
std::string DaemonPath() { return UCTRACE_BINARY_DIR "/bin/uctraced"; }
std::string AgentPath() { return UCTRACE_BINARY_DIR "/lib/libuctrace.so"; }

std::string TestProgram(std::string_view name) {
  return UCTRACE_BINARY_DIR "/tests/bin/" + std::string(name);
}

Outcome Ctl(const Argv& arguments, const CommandOptions& options) {
  return RunCommand(Concat({{CtlPath()}, arguments}), options);
}

Argv Recorded(const fs::path& work, const Argv& command, const Argv& flags) {
  return Concat({{CtlPath(), "run", "--work-path", work}, flags, {"--"}, command});
}

void PrintTo(Placement placement, std::ostream* stream) {
  *stream << (placement == Placement::kAround ? "around" : "inside");
}

Argv RecordedJob(const fs::path& work, const Mpi& mpi, Placement placement, int ranks,
                 const Argv& command, const Argv& flags) {
  return placement == Placement::kAround ? Recorded(work, mpi.Launch(ranks, command), flags)
                                         : mpi.Launch(ranks, Recorded(work, command, flags));
}

std::vector<fs::path> EventDirectories(const fs::path& work, std::string_view kind) {
  std::vector<fs::path> directories;
  for (const fs::path& trace : EntriesNamed(work / "atrace", "trace_")) {
    const std::vector<fs::path> events = EntriesNamed(trace, std::string(kind) + "_event_");
    directories.insert(directories.end(), events.begin(), events.end());
  }
  return directories;
}

std::map<std::string, std::string> FixtureSegments(const std::string& folder) {
  std::map<std::string, std::string> segments;
  for (const auto& file :
       std::filesystem::directory_iterator(UCTRACE_SOURCE_DIR "/tests/fixtures/" + folder)) {
    const Outcome unpacked = RunCommand({"gzip", "-dc", file.path()});
    if (!unpacked.ok()) throw std::runtime_error(unpacked.err);
    segments[file.path().stem()] = unpacked.out;
  }
  return segments;
}

}  // namespace uctrace::test
