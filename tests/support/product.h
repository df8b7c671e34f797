// The built programs, and what they leave on disk.
#pragma once

#include <filesystem>
#include <iosfwd>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "tests/support/command.h"
#include "tests/support/mpi.h"

namespace uctrace::test {

std::string CtlPath();
std::string DaemonPath();
std::string AgentPath();

// The path of an ordinary executable target defined below tests/.
std::string TestProgram(std::string_view name);

// Runs uctrace-ctl with these arguments.
Outcome Ctl(const Argv& arguments, const CommandOptions& options = {});

// uctrace-ctl run --work-path WORK FLAGS... -- COMMAND...
Argv Recorded(const std::filesystem::path& work, const Argv& command, const Argv& flags = {});

// Where `uctrace-ctl run` stands: around the launcher, or inside it once per rank.
enum class Placement { kAround, kInside };

void PrintTo(Placement placement, std::ostream* stream);

Argv RecordedJob(const std::filesystem::path& work, const Mpi& mpi, Placement placement, int ranks,
                 const Argv& command, const Argv& flags = {});

// The published directories of one kind ("schedule", "stackcore" or "exit"), sorted by path.
std::vector<std::filesystem::path> EventDirectories(const std::filesystem::path& work,
                                                    std::string_view kind);

// The bytes of the segments in a folder of tests/fixtures, by their names in /dev/shm.
std::map<std::string, std::string> FixtureSegments(const std::string& folder);

}  // namespace uctrace::test
