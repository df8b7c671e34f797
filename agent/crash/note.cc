#include "agent/crash/note.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>

#include "agent/core/recording.h"
#include "agent/crash/crash.h"
#include "recorder/clock.h"

namespace uctrace::agent::crash {
namespace {

constexpr uint32_t kStackBytes = 128 << 10;
constexpr uint32_t kMapsBytes = 96 << 10;
constexpr uintptr_t kPage = 4096;
constexpr uintptr_t kRedZone = 128;
constexpr uint64_t kSecond = 1'000'000'000;

abi::CrashRow* note = nullptr;
char* stack = nullptr;
char* maps = nullptr;
std::atomic<bool> writing{false};
uint64_t noted_ns = 0;
uint64_t maps_ns = 0;

template <typename Row>
Row* TryReserve(abi::Table table, uint32_t count) {
  abi::ChunkHeader* chunk = segment.TryAppend(table, sizeof(Row), count, 0);
  if (chunk == nullptr) return nullptr;
  recorder::Publish(chunk->used, count);
  return recorder::RowsOf<Row>(chunk);
}

#if defined(__x86_64__)
uintptr_t StackPointer(const ucontext_t& context) { return context.uc_mcontext.gregs[REG_RSP]; }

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
uintptr_t StackPointer(const ucontext_t& context) { return context.uc_mcontext.sp; }

void CopyRegisters(const ucontext_t& context) {
  note->machine = abi::Machine::kAarch64;
  std::copy_n(context.uc_mcontext.regs, 31, note->registers);
  note->registers[31] = context.uc_mcontext.sp;
  note->registers[32] = context.uc_mcontext.pc;
}
#endif

// Copies up to the first page that cannot be read, without faulting. Returns how much.
size_t TryCopy(void* to, uintptr_t from, size_t size) {
  const iovec local{to, size};
  const iovec remote{reinterpret_cast<void*>(from), size};
  return static_cast<size_t>(
      std::max<int64_t>(syscall(SYS_process_vm_readv, getpid(), &local, 1, &remote, 1, 0), 0));
}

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

// Handlers raise their signal again, or abort; and one fault sets off others in other threads.
bool IsAftermath(const siginfo_t& info, uint64_t now_ns) {
  if (note->sequence == 0) return false;
  const bool raised = info.si_code <= 0 && info.si_pid == getpid();
  const bool same_thread = note->tid == gettid();
  if (note->returned != 0)
    return raised && same_thread && info.si_signo == note->signal && now_ns - noted_ns < kSecond;
  // The handler may also have left by siglongjmp, long ago.
  return (raised || !same_thread) && now_ns - noted_ns < 30 * kSecond;
}

}  // namespace

void Reserve() {
  note = TryReserve<abi::CrashRow>(abi::Table::kCrash, 1);
  stack = TryReserve<char>(abi::Table::kCrashStack, kStackBytes);
  maps = TryReserve<char>(abi::Table::kCrashMaps, kMapsBytes);
}

bool NoteSignal(const siginfo_t& info, const ucontext_t& context) {
  if (note == nullptr || !IsRecordedProcess() || writing.exchange(true)) return false;
  const uint64_t now_ns = recorder::ReadNs(CLOCK_MONOTONIC);
  const bool fresh = !IsAftermath(info, now_ns);
  if (fresh) {
    const recorder::ScopedChange change(note->sequence);
    noted_ns = now_ns;
    note->signal = info.si_signo;
    note->code = info.si_code;
    note->tid = gettid();
    note->time = recorder::ReadTicks(segment.header().clock);
    note->fault_address = info.si_code > 0 ? reinterpret_cast<uintptr_t>(info.si_addr) : 0;
    note->sender_pid = info.si_code > 0 ? 0 : info.si_pid;
    note->returned = 0;
    CopyRegisters(context);
    if (stack != nullptr) CopyStack(StackPointer(context));
    // Some runtimes fault thousands of times a second, and reading the maps is slow.
    if (maps != nullptr && (maps_ns == 0 || now_ns - maps_ns > kSecond)) {
      maps_ns = now_ns;
      CopyMaps();
    }
  }
  writing.store(false);
  return fresh;
}

void NoteHandlerReturned() {
  if (note->tid == gettid()) recorder::Store(note->returned, 1);
}

bool IsStackExhausted(const ucontext_t& context) {
  // A signal frame takes at least this much. The kernel grows a stack for the process's own
  // accesses only, so try one that cannot fault: a system call that writes there.
  constexpr uintptr_t kSignalFrame = 1024;
  const uintptr_t below = StackPointer(context) - kRedZone - kSignalFrame;
  return syscall(SYS_rt_sigpending, below, sizeof(uint64_t)) != 0 && errno == EFAULT;
}

}  // namespace uctrace::agent::crash
