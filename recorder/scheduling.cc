#include "recorder/scheduling.h"

#include <sched.h>

#include <cstdio>
#include <cstdlib>
#include <utility>

#include "os/system_calls.h"
#include "recorder/clock.h"
#include "recorder/thread_id.h"

namespace uctrace::recorder {
namespace {

using ProcText = std::array<char, 1024>;

// A thread is busy with this part of an even share of the process's CPU time.
constexpr uint64_t kBusyDivisor = 4;

int OpenAt(int folder, const char* name) {
  return static_cast<int>(syscall(SYS_openat, folder, name, O_RDONLY | O_CLOEXEC));
}

// Empty if it cannot be read.
ProcText ReadAt(int folder, const char* name) {
  ProcText text{};
  const int fd = OpenAt(folder, name);
  if (fd < 0) return text;
  syscall(SYS_read, fd, text.data(), text.size() - 1);
  syscall(SYS_close, fd);
  return text;
}

// After so many spaces; 0 if there are fewer.
uint64_t NumberAfter(const char* text, int spaces) {
  for (; spaces > 0 && text != nullptr; --spaces) {
    text = strchr(text, ' ');
    if (text != nullptr) ++text;
  }
  return text == nullptr ? 0 : strtoull(text, nullptr, 10);
}

// A thread's CPU time and delay. `folder` leads from `base` to the process's threads.
std::pair<uint64_t, uint64_t> SchedstatOf(int base, const char* folder, int32_t tid) {
  char name[64];
  snprintf(name, sizeof name, "%s%d/schedstat", folder, tid);
  const ProcText text = ReadAt(base, name);
  return {NumberAfter(text.data(), 0), NumberAfter(text.data(), 1)};
}

void AddThreads(int process, uint64_t least_busy_cpu, abi::SchedulingRow& row) {
  const int threads = OpenAt(process, "task");
  if (threads < 0) return;
  using CpuSet = std::array<cpu_set_t, 8192 / CPU_SETSIZE>;
  CpuSet all{};
  os::ForEachName(threads, [&](const char* name) {
    const auto tid = static_cast<int32_t>(NumberAfter(name, 0));
    const auto [cpu, delay] = SchedstatOf(threads, "", tid);
    row.all_delay += delay;
    CpuSet own{};
    if (cpu <= least_busy_cpu || sched_getaffinity(tid, sizeof own, own.data()) != 0) return;
    ++row.busy_threads;
    CPU_OR_S(sizeof all, all.data(), all.data(), own.data());
  });
  row.busy_cpus = CPU_COUNT_S(sizeof all, all.data());
  syscall(SYS_close, threads);
}

std::optional<abi::SchedulingRow> ReadProcessAt(int process) {
  const ProcText main_thread = ReadAt(process, "schedstat");
  const ProcText status = ReadAt(process, "stat");
  const ProcText io = ReadAt(process, "io");
  const char* name_end = strrchr(status.data(), ')');  // The name may hold anything.
  const auto field = [&](int number) { return NumberAfter(name_end, number - 2); };  // See proc(5).
  const uint64_t tick = 1'000'000'000 / sysconf(_SC_CLK_TCK);
  abi::SchedulingRow row{.monotonic_ns = ReadNs(CLOCK_MONOTONIC),
                         .cpu = NumberAfter(main_thread.data(), 0),
                         .delay = NumberAfter(main_thread.data(), 1),
                         .all_cpu = (field(14) + field(15)) * tick,
                         .all_system = field(15) * tick,
                         .minor_faults = field(10),
                         .major_faults = field(12),
                         .io_bytes = NumberAfter(io.data(), 1) + NumberAfter(io.data(), 2)};
  if (row.cpu == 0 || field(20) == 0 || field(24) == 0) return std::nullopt;
  AddThreads(process, row.all_cpu / (kBusyDivisor * field(20)), row);
  return row;
}

}  // namespace

std::optional<abi::SchedulingRow> ReadScheduling(int32_t pid) {
  char path[32] = "/proc/self";
  if (pid != 0) snprintf(path, sizeof path, "/proc/%d", pid);
  const int process = OpenAt(AT_FDCWD, path);
  if (process < 0) return std::nullopt;
  const std::optional<abi::SchedulingRow> row = ReadProcessAt(process);
  syscall(SYS_close, process);
  return row;
}

uint64_t ReadOwnDelay() { return SchedstatOf(AT_FDCWD, "/proc/self/task/", ThreadId()).second; }

}  // namespace uctrace::recorder
