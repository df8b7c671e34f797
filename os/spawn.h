// Starting programs. Safe in a process with threads.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "os/fd.h"

namespace uctrace::os {

inline constexpr int kPassedFd = 3;

struct Program {
  std::string executable;
  std::vector<std::string> arguments;  // From argv[0].
  int passed = -1;                     // Becomes its kPassedFd.
  int errors = -1;                     // Becomes its standard error; -1 for /dev/null.
  std::vector<std::string> variables;  // "NAME=VALUE". If there are any, its whole environment.
  bool unblocks_signals = false;
};

// The program gets a session of its own and no other descriptor of ours. Of the environment it gets
// only what it needs to load, to tell the time, and to find Slurm and the settings file. It
// inherits the blocked signals.
Result<pid_t> Spawn(const Program& program);

// For a helper whose work need not be finished when all are told to stop.
void UnblockSignals();

// Reaps a child, which is killed if it outlasts the deadline. Returns its wait status.
int Reap(pid_t child, Clock::time_point deadline);

// Null-terminated, for exec. It points into `words`.
std::vector<char*> PointersTo(const std::vector<std::string>& words);

}  // namespace uctrace::os
