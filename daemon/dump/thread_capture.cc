#include "daemon/dump/thread_capture.h"

#include <fmt/format.h>
#include <linux/perf_event.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <sstream>
#include <thread>

#include "os/deadline.h"
#include "symbols/machine.h"

namespace uctrace::daemon {
namespace {

using namespace std::chrono_literals;
using symbols::machine::kPc;
using symbols::machine::kSp;

constexpr size_t kStackWindow = 8 << 20;  // The usual limit of a stack.
constexpr size_t kStackPiece = 64 << 10;
constexpr uint64_t kRedZone = 128;  // A leaf function may save registers below its stack pointer.

constexpr uint64_t kSamplePeriodNs = 200'000;
constexpr uint32_t kSampledStack = 24 << 10;
constexpr size_t kRingBytes =
    64 << 10;  // Several workers stay within a user's perf_event_mlock_kb.
constexpr auto kGlance = 4ms;
constexpr auto kLongestCapture = 2s;  // A thread on a crowded node may wait long for a CPU.

// The DWARF number of each register of a sample, in the kernel's order.
#if defined(__x86_64__)
constexpr uint64_t kRegisterMask = 0xff01ff;
constexpr std::array kDwarfNumbers = {0, 3, 2, 1, 4, 5, 6, 7, 16, 8, 9, 10, 11, 12, 13, 14, 15};
#else
constexpr uint64_t kRegisterMask = (uint64_t{1} << 33) - 1;
constexpr auto kDwarfNumbers = [] {
  std::array<int, 33> numbers{};
  for (int i = 0; i < 33; ++i) numbers[i] = i;
  return numbers;
}();
#endif
static_assert(std::popcount(kRegisterMask) == std::ssize(kDwarfNumbers));

struct Sample {
  perf_event_header header;
  uint64_t abi;
  std::array<uint64_t, kDwarfNumbers.size()> registers;
  uint64_t room;
  std::array<std::byte, kSampledStack> stack;
  uint64_t stack_bytes;
};

std::optional<Sleep> SleepOf(int32_t pid, int32_t tid) {
  std::istringstream fields(os::TryReadFile(ThreadFile(pid, tid, "syscall")).value_or(""));
  Sleep sleep;
  if (!(fields >> sleep.call)) return std::nullopt;  // "running", or not ours to read.
  std::vector<uint64_t> words;
  for (uint64_t word = 0; fields >> std::hex >> word;) words.push_back(word);
  if (words.size() < 2) return std::nullopt;
  std::copy_n(words.begin(), std::min(words.size() - 2, sleep.arguments.size()),
              sleep.arguments.begin());
  sleep.sp = words[words.size() - 2];
  sleep.pc = words.back();
  return sleep;
}

}  // namespace

std::string ThreadFile(int32_t pid, int32_t tid, std::string_view name) {
  return fmt::format("/proc/{}/task/{}/{}", pid, tid, name);
}

size_t ReadMemory(int32_t pid, uint64_t address, void* into, size_t size) {
  const iovec local{into, size};
  const iovec remote{reinterpret_cast<void*>(address), size};
  return static_cast<size_t>(std::max<ssize_t>(process_vm_readv(pid, &local, 1, &remote, 1, 0), 0));
}

ThreadSampler::~ThreadSampler() {
  if (ring_ != nullptr) munmap(ring_, getpagesize() + kRingBytes);
}

// Adds to what it has, up to the end of the stack's mapping. Whatever lies right behind that comes
// along, unused.
void ThreadSampler::CopyStack(CapturedThread& thread, size_t most) const {
  for (size_t size = thread.stack.size(), got = kStackPiece; got == kStackPiece && size < most;
       size += got) {
    thread.stack.resize(size + kStackPiece);
    got = ReadMemory(tid_, thread.stack_address + size, &thread.stack[size], kStackPiece);
    thread.stack.resize(size + got);
  }
}

// None if it runs, or woke up meanwhile.
std::optional<CapturedThread> ThreadSampler::TryCopyAsleep(bool whole) const {
  const std::optional<Sleep> sleep = SleepOf(pid_, tid_);
  if (!sleep) return std::nullopt;
  CapturedThread thread{.known_registers = uint64_t{1} << kSp | uint64_t{1} << kPc, .sleep = sleep};
  thread.registers[kSp] = sleep->sp;
  thread.registers[kPc] = sleep->pc;
  char probe = 0;
  thread.stack_address = sleep->sp - (ReadMemory(tid_, sleep->sp - kRedZone, &probe, 1) * kRedZone);
  CopyStack(thread, whole ? kStackWindow : kStackPiece);
  if (thread.stack.empty() || SleepOf(pid_, tid_) != sleep) return std::nullopt;
  return thread;
}

bool ThreadSampler::TryOpen() {
  if (ring_ != nullptr || error_ != 0) return ring_ != nullptr;
  perf_event_attr wanted{};
  wanted.type = PERF_TYPE_SOFTWARE;
  wanted.size = sizeof wanted;
  wanted.config = PERF_COUNT_SW_TASK_CLOCK;
  wanted.sample_period = kSamplePeriodNs;
  wanted.sample_type = PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
  wanted.sample_regs_user = kRegisterMask;
  wanted.sample_stack_user = kSampledStack;
  wanted.wakeup_events = 1;
  wanted.exclude_kernel = 1;  // An ordinary user may have no more.
  wanted.exclude_hv = 1;
  event_.Reset(
      static_cast<int>(syscall(SYS_perf_event_open, &wanted, tid_, -1, -1, PERF_FLAG_FD_CLOEXEC)));
  void* ring = !event_ ? MAP_FAILED
                       : mmap(nullptr, getpagesize() + kRingBytes, PROT_READ | PROT_WRITE,
                              MAP_SHARED, event_.get(), 0);
  if (ring == MAP_FAILED) {
    error_ = errno;
    event_.Reset();
    return false;
  }
  ring_ = ring;
  return true;
}

std::optional<CapturedThread> ThreadSampler::TryTakeSample(std::chrono::milliseconds timeout) {
  auto& control = *static_cast<perf_event_mmap_page*>(ring_);
  const std::byte* data = static_cast<std::byte*>(ring_) + getpagesize();
  const auto has_news = [&] {
    return __atomic_load_n(&control.data_head, __ATOMIC_ACQUIRE) != control.data_tail;
  };
  const auto copy = [&](void* into, size_t size) {
    const size_t at = control.data_tail % kRingBytes;
    const size_t before_wrap = std::min(size, kRingBytes - at);
    std::memcpy(into, data + at, before_wrap);
    std::memcpy(static_cast<std::byte*>(into) + before_wrap, data, size - before_wrap);
  };
  const os::Clock::time_point deadline = os::Clock::now() + timeout;
  while (has_news() || (os::WaitReadable(event_.get(), deadline) && os::Clock::now() < deadline)) {
    if (!has_news()) continue;
    const auto sample = std::make_unique<Sample>();
    copy(&sample->header, sizeof sample->header);
    const bool whole =
        sample->header.type == PERF_RECORD_SAMPLE && sample->header.size == sizeof(Sample);
    if (whole) copy(sample.get(), sizeof(Sample));
    __atomic_store_n(&control.data_tail, control.data_tail + sample->header.size, __ATOMIC_RELEASE);
    if (!whole) continue;
    CapturedThread thread;
    for (size_t i = 0; i < kDwarfNumbers.size(); ++i) {
      thread.registers[kDwarfNumbers[i]] = sample->registers[i];
    }
    thread.stack_address = thread.registers[kSp];
    thread.stack.assign(
        sample->stack.begin(),
        sample->stack.begin() + std::min<uint64_t>(sample->stack_bytes, kSampledStack));
    return thread;
  }
  return std::nullopt;
}

std::optional<CapturedThread> ThreadSampler::TryCatchRunning() {
  if (TryOpen()) return TryTakeSample(kGlance);
  std::this_thread::sleep_for(kGlance);
  return std::nullopt;
}

Result<CapturedThread> ThreadSampler::Capture(bool whole) {
  const os::Clock::time_point start = os::Clock::now();
  // Without samples, it can only hope for a moment's sleep.
  while (os::Clock::now() - start <
         (error_ == 0 ? os::Clock::duration(kLongestCapture) : 5 * kGlance)) {
    if (std::optional<CapturedThread> asleep = TryCopyAsleep(whole)) return std::move(*asleep);
    if (access(ThreadFile(pid_, tid_, "").c_str(), F_OK) != 0) return Error{"the thread has ended"};
    std::optional<CapturedThread> running = TryCatchRunning();
    if (!running) continue;
    // The outer frames of a deep stack are read a moment later. They are the last to change.
    if (whole && running->stack.size() == kSampledStack) CopyStack(*running, kStackWindow);
    return std::move(*running);
  }
  if (os::TryReadFile(ThreadFile(pid_, tid_, "syscall")).value_or("").empty()) {
    return Error{kPtraceDenied};
  }
  return Error{error_ != 0 ? kSamplingDenied : "it ran only in the kernel, or not at all"};
}

}  // namespace uctrace::daemon
