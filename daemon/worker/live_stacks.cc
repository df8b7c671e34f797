#include "daemon/worker/live_stacks.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <algorithm>
#include <filesystem>

#include "daemon/worker/thread_capture.h"
#include "model/text.h"
#include "os/fd.h"
#include "symbols/unwinder.h"

namespace uctrace::daemon {
namespace {

namespace fs = std::filesystem;

// Well within the time that the daemon allows a dump.
constexpr std::chrono::seconds kLongestCapture{20};

constexpr double kSlowPollNs = 50'000;
constexpr int kMostSamples = 8;

// The pid may be that of another namespace, or have been used again.
bool MapsSegment(std::string_view maps, int segment_fd) {
  struct stat status {};
  return fstat(segment_fd, &status) == 0 &&
         maps.find(fmt::format(" {:02x}:{:02x} {} ", major(status.st_dev), minor(status.st_dev),
                               status.st_ino)) != std::string_view::npos;
}

// The main thread first.
std::vector<int32_t> ThreadsOf(int32_t pid) {
  std::vector<int32_t> tids;
  std::error_code error;
  for (fs::directory_iterator entry(fmt::format("/proc/{}/task", pid), error), end; entry != end;
       entry.increment(error)) {
    tids.push_back(
        static_cast<int32_t>(std::strtol(entry->path().filename().c_str(), nullptr, 10)));
  }
  std::ranges::sort(tids, {}, [pid](int32_t tid) { return std::pair(tid != pid, tid); });
  return tids;
}

std::string ThreadFile(int32_t pid, int32_t tid, std::string_view name) {
  return fmt::format("/proc/{}/task/{}/{}", pid, tid, name);
}

// A main thread that has left by pthread_exit shows none.
Result<std::string> ReadMaps(int32_t pid, const std::vector<int32_t>& tids) {
  for (const int32_t tid : tids) {
    const std::optional<std::string> maps = os::TryReadFile(ThreadFile(pid, tid, "maps"));
    if (!maps && errno == EACCES) return Error{kPtraceDenied};
    if (maps && !maps->empty()) return *maps;
  }
  return Error{"the process has ended"};
}

model::Stack StackOf(int32_t pid, int32_t tid, const CapturedThread& thread,
                     const std::vector<model::Module>& modules) {
  model::Stack stack = symbols::Unwind({.tid = tid,
                                        .registers = thread.registers,
                                        .known_registers = thread.known_registers,
                                        .read = ReaderOfWindow(thread.stack_address, thread.stack)},
                                       modules);
  stack.thread_name = os::TryReadFile(ThreadFile(pid, tid, "comm")).value_or("");
  if (stack.thread_name.ends_with('\n')) stack.thread_name.pop_back();
  return stack;
}

// Of a thread that spends long between its polls, the question is what it does there.
bool WasCaughtAmidSlowPolls(const model::Process& process, const model::Stack& stack) {
  const auto thread = std::ranges::find(process.threads, stack.tid, &model::Thread::tid);
  if (thread == process.threads.end() || thread->polls.empty()) return false;
  const model::Event& poll = thread->polls.front();
  const auto between = static_cast<double>(thread->poll_time - poll.time - poll.duration);
  return between > kSlowPollNs * static_cast<double>(poll.extra) &&
         std::ranges::any_of(stack.frames, [&](const model::Frame& frame) {
           return frame.module >= 0 &&
                  process.modules[frame.module].path.ends_with("/libuctrace.so");
         });
}

Result<model::Stack> TakeStack(const model::Process& process, int32_t tid) {
  for (int sample = 1;; ++sample) {
    const Result<CapturedThread> thread = CaptureThread(process.dump.pid, tid);
    if (!thread) return thread.error();
    model::Stack stack = StackOf(process.dump.pid, tid, *thread, process.modules);
    if (sample == kMostSamples || !WasCaughtAmidSlowPolls(process, stack)) return stack;
  }
}

Status AddStacks(int segment_fd, model::Process& process) {
  model::Dump& dump = process.dump;
  const std::vector<int32_t> tids = ThreadsOf(dump.pid);
  const Result<std::string> maps = ReadMaps(dump.pid, tids);
  if (!maps) return maps.error();
  if (!MapsSegment(*maps, segment_fd)) return Error{"the process is not visible to the daemon"};
  symbols::AddMappedModules(*maps, process.modules);
  const os::Clock::time_point deadline = os::Clock::now() + kLongestCapture;
  size_t missing = 0;
  Error first_error;
  for (const int32_t tid : tids) {
    Result<model::Stack> stack =
        os::Clock::now() < deadline ? TakeStack(process, tid) : Error{"time ran out"};
    if (stack) {
      dump.stacks.push_back(std::move(*stack));
    } else if (access(ThreadFile(dump.pid, tid, "").c_str(), F_OK) == 0 && missing++ == 0) {
      first_error = stack.error();
    }
  }
  if (dump.stacks.empty()) return missing > 0 ? first_error : Error{"the process has ended"};
  if (missing > 0) {
    dump.notes.push_back(fmt::format("{} of {}: {}", kNoStacks, model::CountText(missing, "thread"),
                                     first_error.message));
  }
  return Ok{};
}

}  // namespace

void AddLiveStacks(int segment_fd, model::Process& process) {
  if (const Status added = AddStacks(segment_fd, process); !added) {
    process.dump.notes.push_back(fmt::format("{}: {}", kNoStacks, added.error().message));
  }
}

std::function<bool(uint64_t, std::span<std::byte>)> ReaderOfWindow(
    uint64_t address, std::span<const std::byte> window) {
  return [address, window](uint64_t wanted, std::span<std::byte> out) {
    const uint64_t offset = wanted - address;
    if (offset > window.size() || out.size() > window.size() - offset) return false;
    std::ranges::copy(window.subspan(offset, out.size()), out.begin());
    return true;
  };
}

}  // namespace uctrace::daemon
