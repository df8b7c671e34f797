#include "agent/layers/process/note.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>

#include "agent/layers/mpi/errors.h"
#include "agent/layers/process/exceptions.h"
#include "agent/layers/process/memory.h"
#include "agent/layers/process/output.h"
#include "agent/layers/process/process.h"
#include "agent/layers/process/python.h"
#include "agent/runtime/recording.h"
#include "model/ending.h"
#include "recorder/abi_process.h"
#include "recorder/clock.h"
#include "recorder/thread_id.h"

namespace uctrace::agent::process {
namespace {

constexpr uint32_t kStackBytes = 128 << 10;
constexpr uint32_t kMapsBytes = 96 << 10;
constexpr uintptr_t kPage = 4096;
constexpr uintptr_t kRedZone = 128;
constexpr uint64_t kSecond = 1'000'000'000;

// What the note is of.
enum class Occasion : uint8_t { kNone, kSignal, kPassedOn, kHandled, kAbort, kExit };

abi::CrashRow* note = nullptr;
char* stack = nullptr;
char* maps = nullptr;
abi::ScriptFrame* script = nullptr;
std::atomic<bool> writing{false};
std::atomic<Occasion> occasion{Occasion::kNone};
uint64_t noted_ns = 0;
uint64_t maps_ns = 0;
uint64_t termination_ns = 0;

#if defined(__x86_64__)
void CopyRegisters(const ucontext_t& context) {
  constexpr std::array kByDwarfNumber = {REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
                                         REG_RBP, REG_RSP, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                         REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};
  note->machine = abi::Machine::kX86_64;
  for (size_t i = 0; i < kByDwarfNumber.size(); ++i) {
    note->registers[i] = context.uc_mcontext.gregs[kByDwarfNumber[i]];
  }
}
#elif defined(__aarch64__)
void CopyRegisters(const ucontext_t& context) {
  note->machine = abi::Machine::kAarch64;
  std::copy_n(context.uc_mcontext.regs, 31, note->registers);
  note->registers[31] = context.uc_mcontext.sp;
  note->registers[32] = context.uc_mcontext.pc;
}
#endif

void CopyStack(uintptr_t pointer) {
  // After an overflow the pointer lies below the stack, by up to one frame.
  uintptr_t from = pointer - kRedZone;
  size_t copied = 0;
  for (int page = 0; page < 1 << 14 && (copied = TryCopy(stack, from, kStackBytes)) == 0; ++page) {
    from = (from | (kPage - 1)) + 1;
  }
  note->stack_address = from;
  note->stack_bytes = static_cast<uint32_t>(copied);
}

void CopyMaps() {
  const int fd = open("/proc/self/maps", O_RDONLY | O_CLOEXEC);
  if (fd < 0) return;
  size_t length = 0;
  for (ssize_t got = 0; (got = read(fd, maps + length, kMapsBytes - length)) > 0;) length += got;
  close(fd);
  while (length > 0 && maps[length - 1] != '\n') --length;
  note->maps_bytes = static_cast<uint32_t>(length);
}

bool IsInHandlerOfAnotherThread(uint64_t now_ns) {
  return occasion == Occasion::kSignal && note->tid != recorder::ThreadId() &&
         now_ns - noted_ns < 30 * kSecond;
}

// Handlers raise their signal again, or abort; and one fault sets off others in other threads.
bool IsAftermath(const siginfo_t& info, bool in_handler, uint64_t now_ns) {
  switch (occasion.load()) {
    case Occasion::kNone:
      return false;
    case Occasion::kSignal:
      return note->tid == recorder::ThreadId()
                 ? in_handler
                 : !model::IsFaultSignal(info.si_signo) || IsInHandlerOfAnotherThread(now_ns);
    case Occasion::kHandled:
      return info.si_code <= 0 && info.si_pid == getpid() && note->tid == recorder::ThreadId() &&
             info.si_signo == note->signal && now_ns - noted_ns < kSecond;
    case Occasion::kExit:  // Once MPI is done with, a fault in a destructor is a crash of its own.
      return !model::IsFaultSignal(info.si_signo) ||
             segment.header().mpi_phase == MpiPhase::kRunning;
    default:
      return true;
  }
}

// `info` has no signal for MPI_Abort and exit.
void Write(Occasion why, const siginfo_t& info, const ucontext_t& context, uint64_t now_ns) {
  const recorder::ScopedChange change(note->sequence);
  occasion = why;
  noted_ns = now_ns;
  note->signal = info.si_signo;
  note->code = info.si_code;
  note->tid = recorder::ThreadId();
  note->time = recorder::ReadTicks(segment.header().clock);
  note->fault_address = info.si_code > 0 ? reinterpret_cast<uintptr_t>(info.si_addr) : 0;
  note->sender_pid = info.si_code > 0 ? 0 : info.si_pid;
  note->returned = 0;
  CopyRegisters(context);
  if (stack != nullptr) CopyStack(StackPointerOf(context));
  if (script != nullptr) note->script_frames = python::ReadFrames({script, abi::kMaxScriptFrames});
  note->arguments[0] = '\0';
  if (model::IsFaultSignal(info.si_signo)) mpi::DescribeCurrentCall(note->arguments);
  // Some runtimes fault thousands of times a second, and reading the maps is slow.
  if (maps != nullptr && (maps_ns == 0 || now_ns - maps_ns > kSecond || info.si_signo == 0)) {
    maps_ns = now_ns;
    CopyMaps();
  }
}

// One thread at a time writes, and the others give up.
template <typename Work>
void Exclusively(const Work& work) {
  if (note == nullptr || !IsRecordedProcess() || writing.exchange(true)) return;
  work(recorder::ReadNs(CLOCK_MONOTONIC));
  writing.store(false);
}

}  // namespace

void Reserve() {
  note = TryReserve<abi::CrashRow>(abi::Table::kCrash, 1);
  stack = TryReserve<char>(abi::Table::kCrashStack, kStackBytes);
  maps = TryReserve<char>(abi::Table::kCrashMaps, kMapsBytes);
  script = TryReserve<abi::ScriptFrame>(abi::Table::kCrashScript, abi::kMaxScriptFrames);
  ReserveException();
}

void NoteSignal(const siginfo_t& info, const ucontext_t& context, bool in_handler) {
  Exclusively([&](uint64_t now_ns) {
    if (IsAftermath(info, in_handler, now_ns)) return;
    MarkOutputAtSignal(info.si_signo);
    Write(Occasion::kSignal, info, context, now_ns);
  });
}

void NoteLeaving(bool aborts) {
  Exclusively([&](uint64_t now_ns) {
    if (occasion == Occasion::kPassedOn || occasion == Occasion::kAbort ||
        occasion == Occasion::kExit || IsInHandlerOfAnotherThread(now_ns)) {
      return;
    }
    ucontext_t context;
    if (getcontext(&context) == 0) {
      Write(aborts ? Occasion::kAbort : Occasion::kExit, {}, context, now_ns);
    }
    python::NoteHandledException();
  });
}

void NoteTermination(const siginfo_t& info) {
  // A scheduler may warn with one signal and end with another. Both are one event.
  constexpr uint64_t kLongestGrace = 120 * kSecond;
  const uint64_t now_ns = recorder::ReadNs(CLOCK_MONOTONIC);
  if (!IsRecordedProcess() || (termination_ns != 0 && now_ns - termination_ns < kLongestGrace)) {
    return;
  }
  termination_ns = now_ns;
  abi::Header& header = segment.header();
  recorder::Store(header.termination_signal, info.si_signo);
  recorder::Store(header.termination_sender, info.si_code > 0 ? 0 : info.si_pid);
  recorder::Publish(header.termination_time, recorder::ReadTicks(header.clock));
}

bool IsNoted(int signal) { return occasion == Occasion::kSignal && note->signal == signal; }

void NoteHandlerLeft(bool passed_on) {
  if (occasion != Occasion::kSignal || note->tid != recorder::ThreadId()) return;
  occasion = passed_on ? Occasion::kPassedOn : Occasion::kHandled;
  if (!passed_on) recorder::Store(note->returned, 1);
}

uintptr_t StackPointerOf(const ucontext_t& context) {
#if defined(__x86_64__)
  return context.uc_mcontext.gregs[REG_RSP];
#else
  return context.uc_mcontext.sp;
#endif
}

bool IsStackExhausted(const ucontext_t& context) {
  // A signal frame takes at least this much. The kernel grows a stack for the process's own
  // accesses only, so try one that cannot fault: a system call that writes there.
  constexpr uintptr_t kSignalFrame = 1024;
  const uintptr_t below = StackPointerOf(context) - kRedZone - kSignalFrame;
  return syscall(SYS_rt_sigpending, below, sizeof(uint64_t)) != 0 && errno == EFAULT;
}

}  // namespace uctrace::agent::process
