// The command that `run` stands in for: towards the outside, the two act as one process.
#pragma once

#include <sys/types.h>

#include <csignal>
#include <string>
#include <vector>

#include "os/fd.h"

namespace uctrace::cli {

class Child {
 public:
  // Takes over this process's signals, so construct it before any thread starts.
  Child();

  // Returns 0, or an errno if the command could not be executed.
  int Start(const std::vector<std::string>& command, const std::vector<std::string>& environment);

  // Passes signals on until the command ends. Returns its wait status, and leaves it unreaped.
  int Wait();

  pid_t pid() const { return pid_; }
  bool interrupted() const { return interrupted_; }  // A signal asked for its end.

  // Ends this process with the command's exit code or by its signal.
  [[noreturn]] void EndLikewise(int wait_status);

 private:
  bool WitnessGot(int signal);
  void DismissWitness();
  void PassOn(const siginfo_t& info);

  sigset_t handled_{};
  sigset_t inherited_mask_{};
  struct sigaction inherited_child_action_ {};
  pid_t pid_ = 0;
  pid_t witness_pid_ = 0;
  os::ScopedFd witness_;
  bool interrupted_ = false;
};

}  // namespace uctrace::cli
