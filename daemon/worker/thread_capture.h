// Copies a living thread's registers and stack without the program noticing.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "model/result.h"

namespace uctrace::daemon {

inline constexpr char kPtraceDenied[] = "ptrace is denied";

struct CapturedThread {
  std::array<uint64_t, 40> registers{};  // As in symbols::ThreadContext.
  uint64_t known_registers = ~uint64_t{0};
  uint64_t stack_address = 0;
  std::vector<std::byte> stack;
};

// Stops the thread only for the copy, and not at all while it sleeps in a system call that a stop
// could make fail. Then only its stack pointer and program counter are known.
Result<CapturedThread> CaptureThread(int32_t pid, int32_t tid);

}  // namespace uctrace::daemon
