#include "daemon/dump/live_stacks.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <algorithm>
#include <filesystem>
#include <sstream>

#include "daemon/dump/blocked_call.h"
#include "daemon/dump/thread_capture.h"
#include "model/libraries.h"
#include "model/text.h"
#include "os/fd.h"
#include "recorder/python.h"
#include "store/format/layout.h"
#include "symbols/machine.h"
#include "symbols/unwinder.h"

namespace uctrace::daemon {
namespace {

namespace fs = std::filesystem;

// Well within the time that the daemon allows a dump.
constexpr std::chrono::seconds kLongestForAllThreads{20};

constexpr int kSamplesOfLoop = 48;
constexpr int kSleepsOfLoop = 8;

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

// As the thread knows itself, which differs in a PID namespace. The segment has only these.
int32_t OwnIdOf(int32_t pid, int32_t tid) {
  const std::string status = os::TryReadFile(ThreadFile(pid, tid, "status")).value_or("");
  const size_t line = status.find("\nNSpid:");
  if (line == std::string::npos) return tid;
  const size_t last = status.rfind('\t', status.find('\n', line + 1));
  return static_cast<int32_t>(std::strtol(&status[last], nullptr, 10));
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

bool TryReadWindow(uint64_t address, std::span<const std::byte> window, uint64_t wanted,
                   std::span<std::byte> out) {
  const uint64_t offset = wanted - address;
  if (offset > window.size() || out.size() > window.size() - offset) return false;
  std::ranges::copy(window.subspan(offset, out.size()), out.begin());
  return true;
}

std::string_view PathOf(const model::Process& process, int32_t module) {
  return module >= 0 ? process.modules[module].path : std::string_view();
}

// They come before the interpreter's own frames.
void AddScriptFrames(const model::Process& process,
                     const std::vector<model::SourceLocation>& script, model::Stack& stack) {
  auto at = std::ranges::find_if(stack.frames, [&](const model::Frame& frame) {
    return model::IsInterpreter(PathOf(process, frame.module));
  });
  for (const model::SourceLocation& line : script) {
    at = stack.frames.insert(at, {.locations = {line}}) + 1;
  }
}

// The time that a thread has run, and has waited for a CPU.
std::optional<std::pair<int64_t, int64_t>> ScheduleOf(int32_t pid, int32_t tid) {
  std::istringstream fields(os::TryReadFile(ThreadFile(pid, tid, "schedstat")).value_or(""));
  std::pair<int64_t, int64_t> times;
  return fields >> times.first >> times.second && times.first != 0 ? std::optional(times)
                                                                   : std::nullopt;
}

class StackTaker {
 public:
  StackTaker(const recorder::Snapshot& snapshot, model::Process& process)
      : process_(process),
        pid_(process.dump.pid),
        main_state_(snapshot.header.python.main_state),
        python_(snapshot.header.python, pid_),
        noted_(recorder::DecodeFaultContext(snapshot)) {}

  Result<model::Stack> Take(int32_t tid) {
    ThreadSampler sampler(pid_, tid);
    Result<CapturedThread> thread = sampler.Capture(/*whole=*/true);
    if (!thread) return thread.error();
    std::optional<uint32_t> work_percent;
    const int32_t own_tid = OwnIdOf(pid_, tid);
    if (Polls(own_tid)) work_percent = MeasureWork(tid, sampler, *thread);
    model::Stack stack = Unwind(own_tid, *thread);
    stack.work_percent = work_percent;
    if (thread->sleep) DescribeSleep(pid_, *thread->sleep, stack);
    if (python_) AddPython(*thread, stack);
    stack.thread_name = os::TryReadFile(ThreadFile(pid_, tid, "comm")).value_or("");
    if (stack.thread_name.ends_with('\n')) stack.thread_name.pop_back();
    return stack;
  }

 private:
  // A handler on the alternate stack has the frames that it interrupted in the agent's note.
  model::Stack Unwind(int32_t tid, const CapturedThread& thread) const {
    const auto read = [&](uint64_t wanted, std::span<std::byte> out) {
      return TryReadWindow(thread.stack_address, thread.stack, wanted, out) ||
             (noted_ && noted_->tid == tid &&
              TryReadWindow(noted_->stack_address, noted_->stack, wanted, out));
    };
    return symbols::Unwind({tid, thread.registers, thread.known_registers, read}, process_.modules);
  }

  bool Polls(int32_t tid) const {
    const auto thread = std::ranges::find(process_.threads, tid, &model::Thread::tid);
    return thread != process_.threads.end() && (!thread->polls.empty() || thread->retried);
  }

  // Reading a clock and entering the kernel are part of waiting.
  bool IsInOwnCode(int32_t tid, const CapturedThread& sample) const {
    const uint64_t pc = sample.registers[symbols::machine::kPc];
    const std::string_view path = PathOf(process_, symbols::FindModule(process_.modules, pc));
    const model::Owner owner = model::OwnerOfModule(path);
    if (owner != model::Owner::kRuntime) return owner != model::Owner::kMpi;
    std::array<uint8_t, symbols::machine::kSystemCall.size()> code{};
    ReadMemory(pid_, pc - code.size(), code.data(), code.size());
    if (path.starts_with('[') || code == symbols::machine::kSystemCall) return false;
    return std::ranges::none_of(Unwind(tid, sample).frames, [&](const model::Frame& frame) {
      return model::OwnerOfModule(PathOf(process_, frame.module)) == model::Owner::kMpi;
    });
  }

  // Only samples tell a loop that does a little work between its polls from one that does none. If
  // it works, `shown` becomes a sample of that.
  std::optional<uint32_t> MeasureWork(int32_t tid, ThreadSampler& sampler,
                                      CapturedThread& shown) const {
    constexpr uint32_t kWorthShowing = 20;
    const auto before = ScheduleOf(pid_, tid);
    const os::Clock::time_point start = os::Clock::now();
    std::optional<CapturedThread> at_work;
    int samples = 0;
    int own = 0;
    for (int sleeps = 0; samples < kSamplesOfLoop && sleeps < kSleepsOfLoop;) {
      std::optional<CapturedThread> sample = sampler.TryCatchRunning();
      if (!sample) {
        Result<CapturedThread> next = sampler.Capture(/*whole=*/false);
        if (!next) return std::nullopt;
        sample = std::move(*next);
      }
      ++(sample->sleep ? sleeps : samples);
      if (sample->sleep || !IsInOwnCode(tid, *sample)) continue;
      ++own;
      at_work = std::move(sample);
    }
    const auto after = ScheduleOf(pid_, tid);
    if (!before || !after) return std::nullopt;
    const std::chrono::nanoseconds passed = os::Clock::now() - start;
    const int64_t ran = after->first - before->first;
    const int64_t could_run = std::max(passed.count() - (after->second - before->second), ran + 1);
    const auto percent =
        static_cast<uint32_t>(100 * own * ran / (std::max(samples, 1) * could_run));
    if (at_work && percent >= kWorthShowing) shown = std::move(*at_work);
    return percent;
  }

  void AddPython(const CapturedThread& thread, model::Stack& stack) {
    const uint64_t state = stack.tid == process_.own_pid
                               ? main_state_
                               : python_.StateOfStack(thread.stack_address,
                                                      thread.stack_address + thread.stack.size());
    std::vector<abi::ScriptFrame> frames(abi::kMaxScriptFrames);
    frames.resize(python_.ReadFrames(state, frames));
    std::vector<model::SourceLocation> script;
    std::ranges::transform(frames, std::back_inserter(script), recorder::LocationOf);
    AddScriptFrames(process_, script, stack);
    const uint64_t exception = python_.HandledException(state);
    if (exception == 0 || process_.exception) return;
    abi::ExceptionRow row{.tid = stack.tid};
    python_.ReadException(exception, python_.TracebackOf(exception), row);
    process_.exception.Edit() = recorder::ExceptionOf(row);
  }

  model::Process& process_;
  int32_t pid_;
  uint64_t main_state_;
  recorder::python::Reader python_;
  std::optional<recorder::FaultContext> noted_;
};

Status AddStacks(int segment_fd, const recorder::Snapshot& snapshot, model::Process& process) {
  model::Dump& dump = process.dump;
  const std::vector<int32_t> tids = ThreadsOf(dump.pid);
  const Result<std::string> maps = ReadMaps(dump.pid, tids);
  if (!maps) return maps.error();
  if (!MapsSegment(*maps, segment_fd)) return Error{"the process is not visible to the daemon"};
  symbols::AddMappedModules(*maps, process.modules);

  const os::Clock::time_point deadline = os::Clock::now() + kLongestForAllThreads;
  StackTaker taker(snapshot, process);
  size_t missing = 0;
  Error first_error;
  for (const int32_t tid : tids) {
    Result<model::Stack> stack =
        os::Clock::now() < deadline ? taker.Take(tid) : Error{"time ran out"};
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

// Its handler may have returned for a fault to come again, or for the program to end in its own
// time.
bool GotOverIt(const model::Process& process) {
  const std::optional<model::Fault>& fault = process.fault;
  if (!fault) return false;
  if (!process.dump.death) return fault->handler_returned;
  return store::FatalFault(process) == nullptr &&
         (fault->signal != SIGTERM || process.dump.death->exit_code);
}

}  // namespace

void AddLiveStacks(int segment_fd, const recorder::Snapshot& snapshot, model::Process& process) {
  if (const Status added = AddStacks(segment_fd, snapshot, process); !added) {
    process.dump.notes.push_back(fmt::format("{}: {}", kNoStacks, added.error().message));
  }
}

std::string AddNotedStack(const recorder::Snapshot& snapshot, model::Process& process) {
  const auto noted = recorder::DecodeFaultContext(snapshot);
  std::vector<model::Stack>& stacks = process.dump.stacks;
  if (!noted || GotOverIt(process) || std::ranges::count(stacks, noted->tid, &model::Stack::tid)) {
    return {};
  }
  symbols::AddMappedModules(noted->maps, process.modules);
  const auto read = [&](uint64_t wanted, std::span<std::byte> out) {
    return TryReadWindow(noted->stack_address, noted->stack, wanted, out);
  };
  model::Stack& stack = stacks.emplace_back(symbols::Unwind(
      {.tid = noted->tid, .registers = noted->registers, .read = read}, process.modules));
  AddScriptFrames(process, noted->script, stack);
  return noted->maps;
}

}  // namespace uctrace::daemon
