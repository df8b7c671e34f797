#include "daemon/worker/thread_capture.h"

#include <elf.h>
#include <fmt/core.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>

#include <algorithm>
#include <sstream>
#include <thread>

#include "os/fd.h"
#include "symbols/machine.h"

namespace uctrace::daemon {
namespace {

using symbols::machine::kPc;
using symbols::machine::kSp;

constexpr size_t kStackWindow = 8 << 20;  // The usual limit of a stack.
constexpr size_t kStackPiece = 64 << 10;
constexpr uint64_t kRedZone = 128;  // A leaf function may save registers below its stack pointer.
constexpr std::chrono::seconds kLongestStop{2};
constexpr int kAttempts = 4;

// The kernel resumes these after a stop as if there had been none. Others fail with EINTR
// (epoll_wait, sigtimedwait, semop, sockets with a timeout) or return a short count.
constexpr std::array kResumedCalls = {
    SYS_futex, SYS_nanosleep, SYS_clock_nanosleep, SYS_restart_syscall, SYS_ppoll, SYS_pselect6,
    SYS_wait4, SYS_waitid,    SYS_rt_sigsuspend,   SYS_flock,           SYS_fcntl,
#if defined(__x86_64__)
    SYS_poll,  SYS_select,    SYS_pause,
#endif
};

// What /proc says of a thread that is not running.
struct Sleep {
  int64_t call = -1;  // -1 outside a system call.
  uint64_t first_argument = 0;
  uint64_t sp = 0;
  uint64_t pc = 0;

  bool operator==(const Sleep&) const = default;
};

std::optional<Sleep> SleepOf(int32_t pid, int32_t tid) {
  std::istringstream fields(
      os::TryReadFile(fmt::format("/proc/{}/task/{}/syscall", pid, tid)).value_or(""));
  Sleep sleep;
  if (!(fields >> sleep.call)) return std::nullopt;  // "running", or not ours to read.
  std::vector<uint64_t> words;
  for (uint64_t word = 0; fields >> std::hex >> word;) words.push_back(word);
  if (words.size() < 2) return std::nullopt;
  return Sleep{sleep.call, words.front(), words[words.size() - 2], words.back()};
}

bool SurvivesStop(int32_t pid, const Sleep& sleep) {
  if (sleep.call == SYS_read) {  // As for input from a launcher's pipe.
    const std::string file = fmt::format("/proc/{}/fd/{}", pid, sleep.first_argument);
    std::array<char, 5> target{};
    // Not by stat, which could hang in the same file system as the thread.
    return readlink(file.c_str(), target.data(), target.size()) == std::ssize(target) &&
           std::string_view(target.data(), target.size()) == "pipe:";
  }
  return sleep.call < 0 || std::ranges::count(kResumedCalls, sleep.call) > 0;
}

// Up to the end of the stack's mapping. Whatever lies right behind it comes along, unused.
void CopyStack(int32_t tid, CapturedThread& thread) {
  const auto read = [&](uint64_t address, std::byte* into, size_t size) {
    const iovec local{into, size};
    const iovec remote{reinterpret_cast<void*>(address), size};
    return static_cast<size_t>(
        std::max<ssize_t>(process_vm_readv(tid, &local, 1, &remote, 1, 0), 0));
  };
  thread.stack_address = thread.registers[kSp] - kRedZone;
  std::byte probe{};
  if (read(thread.stack_address, &probe, 1) == 0) thread.stack_address += kRedZone;
  for (size_t size = 0, got = kStackPiece; got == kStackPiece && size < kStackWindow; size += got) {
    thread.stack.resize(size + kStackPiece);
    got = read(thread.stack_address + size, &thread.stack[size], kStackPiece);
    thread.stack.resize(size + got);
  }
}

#if defined(__x86_64__)

std::array<uint64_t, 40> ByDwarfNumber(const user_regs_struct& r) {
  return {r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp, r.r8,
          r.r9,  r.r10, r.r11, r.r12, r.r13, r.r14, r.r15, r.rip};
}

// The thread may have entered a call just as it was stopped. Such a call has done nothing, and
// with this code the kernel makes it again, unless a real signal's handler is due.
void UndoInterruption(int32_t tid, user_regs_struct registers) {
  constexpr int64_t kRestartWithoutHandler = 514;  // ERESTARTNOHAND.
  const auto call = static_cast<int64_t>(registers.orig_rax);
  if (call < 0 || call == SYS_close || static_cast<int64_t>(registers.rax) != -EINTR) return;
  registers.rax = -kRestartWithoutHandler;
  ptrace(PTRACE_SETREGS, tid, nullptr, &registers);
}

#else

std::array<uint64_t, 40> ByDwarfNumber(const user_regs_struct& r) {
  std::array<uint64_t, 40> registers{};
  std::ranges::copy(r.regs, registers.begin());
  registers[kSp] = r.sp;
  registers[kPc] = r.pc;
  return registers;
}

// A failed call has overwritten its first argument here, so it cannot be made again.
void UndoInterruption(int32_t /*tid*/, const user_regs_struct& /*registers*/) {}

#endif

Result<int> AwaitStop(int32_t tid) {
  const os::Clock::time_point deadline = os::Clock::now() + kLongestStop;
  for (auto pause = std::chrono::microseconds(20);;
       pause = std::min(2 * pause, decltype(pause)(2000))) {
    int status = 0;
    const pid_t changed = waitpid(tid, &status, __WALL | WNOHANG);
    if (changed == tid && WIFSTOPPED(status)) return status;
    if (changed != 0) return Error{"the thread has ended"};
    if (os::Clock::now() > deadline) return Error{"the thread does not stop"};
    std::this_thread::sleep_for(pause);
  }
}

Result<CapturedThread> StopAndCopy(int32_t tid) {
  if (ptrace(PTRACE_SEIZE, tid, nullptr, nullptr) != 0) {
    return errno == ESRCH ? Error{"the thread has ended"} : Error{kPtraceDenied};
  }
  ptrace(PTRACE_INTERRUPT, tid, nullptr, nullptr);
  const Result<int> status = AwaitStop(tid);
  if (!status) return status.error();
  const bool by_signal = *status >> 16 != PTRACE_EVENT_STOP;
  user_regs_struct registers{};
  iovec place{&registers, sizeof registers};
  const bool read = ptrace(PTRACE_GETREGSET, tid, NT_PRSTATUS, &place) == 0;
  CapturedThread thread{ByDwarfNumber(registers)};
  if (read) CopyStack(tid, thread);
  // Not in a stop by SIGSTOP, after which the call would have failed without us too.
  if (read && (by_signal || WSTOPSIG(*status) == SIGTRAP)) UndoInterruption(tid, registers);
  ptrace(PTRACE_DETACH, tid, nullptr, static_cast<uintptr_t>(by_signal ? WSTOPSIG(*status) : 0));
  if (!read) return Error{"the thread has ended"};
  return thread;
}

// A thread that has not stopped yet cannot be detached, but the kernel lets go when the tracer
// ends.
Result<CapturedThread> StopAndCopyBriefly(int32_t tid) {
  Result<CapturedThread> thread = Error{};
  std::thread([&] { thread = StopAndCopy(tid); }).join();
  return thread;
}

// None if it woke up meanwhile.
std::optional<CapturedThread> TryCopyAsleep(int32_t pid, int32_t tid, const Sleep& sleep) {
  CapturedThread thread{.known_registers = uint64_t{1} << kSp | uint64_t{1} << kPc};
  thread.registers[kSp] = sleep.sp;
  thread.registers[kPc] = sleep.pc;
  CopyStack(tid, thread);
  if (thread.stack.empty() || SleepOf(pid, tid) != sleep) return std::nullopt;
  return thread;
}

}  // namespace

Result<CapturedThread> CaptureThread(int32_t pid, int32_t tid) {
  Error error{"the thread keeps waking in a system call that must not be interrupted"};
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    const std::optional<Sleep> sleep = SleepOf(pid, tid);
    if (!sleep || SurvivesStop(pid, *sleep)) {
      Result<CapturedThread> stopped = StopAndCopyBriefly(tid);
      if (stopped || !sleep) return stopped;
      error = stopped.error();  // A debugger may have it, or it may sleep too deeply to stop.
      attempt = kAttempts;
    }
    if (std::optional<CapturedThread> asleep = TryCopyAsleep(pid, tid, *sleep)) return *asleep;
  }
  return error;
}

}  // namespace uctrace::daemon
