// Copies a living thread's registers and stack without stopping it. A stop, as by ptrace, would
// shorten a large `read` and make `epoll_wait` fail.
#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/result.h"
#include "os/fd.h"

namespace uctrace::daemon {

inline constexpr char kPtraceDenied[] = "ptrace is denied";  // Reading /proc takes the same right.
inline constexpr char kSamplingDenied[] = "perf_event_open is denied";

// What /proc says of a thread that is not running.
struct Sleep {
  int64_t call = -1;  // -1 outside a system call.
  std::array<uint64_t, 6> arguments{};
  uint64_t sp = 0;
  uint64_t pc = 0;

  bool operator==(const Sleep&) const = default;
};

struct CapturedThread {
  std::array<uint64_t, 40> registers{};  // As in symbols::ThreadContext.
  uint64_t known_registers = ~uint64_t{0};
  uint64_t stack_address = 0;
  std::vector<std::byte> stack;
  std::optional<Sleep> sleep;  // Then only its stack pointer and program counter are known.
};

std::string ThreadFile(int32_t pid, int32_t tid, std::string_view name);

// Returns how many bytes could be read.
size_t ReadMemory(int32_t pid, uint64_t address, void* into, size_t size);

// A sleeping thread is read through /proc. A running one is sampled by the kernel, on its CPU
// clock.
class ThreadSampler {
 public:
  ThreadSampler(int32_t pid, int32_t tid) : pid_(pid), tid_(tid) {}
  ~ThreadSampler();
  ThreadSampler(const ThreadSampler&) = delete;
  ThreadSampler& operator=(const ThreadSampler&) = delete;

  // Whichever state it finds the thread in first. Without `whole`, it may lack the outer frames.
  Result<CapturedThread> Capture(bool whole);

  // For a thread that was found asleep: a sample, if it runs in the next few milliseconds.
  std::optional<CapturedThread> TryCatchRunning();

 private:
  bool TryOpen();
  std::optional<CapturedThread> TryTakeSample(std::chrono::milliseconds timeout);
  std::optional<CapturedThread> TryCopyAsleep(bool whole) const;
  void CopyStack(CapturedThread& thread, size_t most) const;

  int32_t pid_;
  int32_t tid_;
  os::ScopedFd event_;
  void* ring_ = nullptr;
  int error_ = 0;  // Of the attempt to open the event.
};

}  // namespace uctrace::daemon
