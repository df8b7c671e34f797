// What a process noted on the way to its end.
#pragma once

#include <csignal>
#include <cstdint>
#include <string>

#include "model/code.h"
#include "model/event.h"

namespace uctrace::model {

// These mean that the program itself went wrong, unless another process sent them.
constexpr bool IsFaultSignal(int32_t signal) {
  return signal == SIGSEGV || signal == SIGBUS || signal == SIGFPE || signal == SIGILL ||
         signal == SIGABRT || signal == SIGTRAP || signal == SIGSYS;
}

// The signal that the agent noted with its stack.
struct Fault {
  int32_t signal = 0;
  int32_t code = 0;
  int32_t tid = 0;
  int32_t sender_pid = 0;
  TimeNs time = 0;
  uint64_t address = 0;
  bool handler_returned = false;
  uint64_t pc = 0;
  std::string arguments;  // Of the MPI call that the thread was inside.
};

// SIGTERM, SIGINT, SIGHUP or SIGXCPU, whatever the program made of it.
struct Termination {
  TimeNs time = 0;
  int32_t signal = 0;
  int32_t sender_pid = 0;
};

// A copy between two processes of one host, as the cma transport makes them, met a bad address.
struct BadCopy {
  TimeNs time = 0;
  uint64_t address = 0;
  int32_t pid = 0;  // The process whose address it is, in the copier's pid namespace.
};

// One that was unwinding or being handled, or that ended a Python script.
struct Exception {
  bool uncaught = false;
  int32_t tid = 0;
  uint32_t call = 0;  // The number of the thread's last MPI call before it.
  TimeNs time = 0;    // 0 if unknown.
  std::string type;
  std::string text;
  SiteId stack = 0;      // C++: a site without an op, whose frames begin in the runtime.
  SourceLocation place;  // Python: where it was raised.
};

// The newest of what it wrote to standard output or error.
struct Output {
  std::string text;          // From the start of a line.
  TimeNs time = 0;           // Of the newest byte.
  size_t before_signal = 0;  // How much of `text` came before Process::fault.
};

}  // namespace uctrace::model
