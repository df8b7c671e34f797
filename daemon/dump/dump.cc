#include "daemon/dump/dump.h"

#include <algorithm>
#include <csignal>
#include <cstring>

#include "config/variables.h"
#include "daemon/dump/describe.h"
#include "daemon/dump/hardware.h"
#include "daemon/dump/live_stacks.h"
#include "daemon/dump/worker.h"
#include "daemon/watch/segment.h"
#include "model/text.h"
#include "os/process_usage.h"
#include "recorder/clock.h"
#include "recorder/reader/outline.h"
#include "store/format/layout.h"
#include "store/format/texts.h"
#include "store/store.h"
#include "symbols/unwinder.h"

namespace uctrace::daemon {
namespace {

namespace fs = std::filesystem;
using model::DumpKind;
using model::DumpReason;

// From a fault to the death that it causes: handlers print backtraces, and the kernel writes a
// core.
constexpr model::DurationNs kLongestCrash = 60'000'000'000;

// A handler that returns or jumps away has dealt with its signal, as a JVM's does.
bool LooksFatal(const model::Process& process, const model::Fault& fault,
                const model::Death& death) {
  const auto went_on = [&](const model::Thread& thread) {
    return thread.tid == fault.tid && (std::max(thread.left_time, thread.poll_time) > fault.time ||
                                       (thread.call && thread.call->time > fault.time));
  };
  return !fault.handler_returned && fault.time > process.exit_time &&
         death.time < fault.time + kLongestCrash && std::ranges::none_of(process.threads, went_on);
}

// Where the kernel's word on the end could not be had, the agent's notes stand in.
void CompleteDeath(model::Process& process) {
  model::Death& death = *process.dump.death;
  if (death.exit_code || death.signal) return;
  if (process.fault && LooksFatal(process, *process.fault, death)) {
    death.signal = process.fault->signal;
    process.dump.notes.emplace_back("no exit status: the signal is the last one that it received");
  } else if (process.exit_time != 0) {
    death.exit_code = process.noted_exit_code;
  } else if (death.out_of_memory) {
    death.signal = SIGKILL;
  }
  death.out_of_memory &= death.signal == SIGKILL;
}

void FillDump(const Task& task, const recorder::Snapshot& snapshot, model::Process& process) {
  model::Dump& dump = process.dump;
  dump.reason = task.reason;
  dump.time = static_cast<model::TimeNs>(snapshot.taken.realtime_ns);
  dump.pid = task.pid != 0 ? task.pid : process.own_pid;
  dump.uid = task.uid;
  dump.last_progress = task.last_progress;
  dump.stood_until = task.stood_until;
  dump.usage = task.usage;
  dump.death = task.death;
  if (!dump.death) return;
  CompleteDeath(process);
  dump.kind = dump.death->exit_code ? DumpKind::kExit : DumpKind::kStackcore;
}

// Returns the maps of a crash.
std::string AddSymbols(const Task& task, int segment_fd, const recorder::Snapshot& snapshot,
                       symbols::Resolver& resolver, model::Process& process) {
  model::Dump& dump = process.dump;
  if (task.without_stacks) {
    dump.notes.emplace_back("no stacks or source lines: the attempts to write them failed");
    return {};
  }
  // A program that meets errors as a matter of course should not pay for stacks.
  if (dump.reason == DumpReason::kStall || dump.reason == DumpReason::kRequested) {
    AddLiveStacks(segment_fd, snapshot, process);
  }
  std::string maps = AddNotedStack(snapshot, process);
  if (task.without_lines) {
    dump.notes.emplace_back("no source lines: the attempts to find them failed");
  }
  if (task.to_memory || task.without_lines) return maps;
  std::ranges::move(resolver.Resolve(process), std::back_inserter(dump.notes));
  return maps;
}

// After the stacks, so that some time has passed since the daemon's own last sample.
void AddUsage(const Task& task, model::Dump& dump) {
  const auto usage = task.death || task.pid == 0 ? std::nullopt : os::UsageOf(task.pid);
  if (!usage) return;
  dump.usage.push_back({static_cast<model::TimeNs>(recorder::ReadNs(CLOCK_REALTIME)),
                        usage->resident, usage->cpu_ns});
  dump.stopped = usage->stopped;
  dump.has_timer = os::HasTimer(task.pid);
}

// The output is the user's, and is stored only where it may explain something.
bool KeepsOutput(const Task& task, const model::Report& report, const model::Process& process) {
  if (report.death) return report.Failed();
  if (process.dump.reason == DumpReason::kStall) return true;
  return process.dump.reason == DumpReason::kRequested &&
         (task.in_long_wait || (process.exception && process.exception->uncaught) ||
          (process.fault && !process.fault->handler_returned));
}

// The daemon may hold one for each process. The stacks matter most.
std::string HeldDumpOf(recorder::Snapshot snapshot, model::Process& process) {
  constexpr size_t kLargest = 96 << 10;
  Result<std::string> held = store::Hold(snapshot, process);
  if (held && held->size() > kLargest) {
    std::erase_if(snapshot.chunks, [](const recorder::Chunk& chunk) {
      return chunk.header.table != abi::Table::kOps && chunk.header.table != abi::Table::kFacts &&
             chunk.header.table != abi::Table::kLayers &&
             chunk.header.table != abi::Table::kStrings;
    });
    process.sites.resize(1);
    process.dump.notes.emplace_back("no tables: they were too large for the daemon's memory");
    held = store::Hold(snapshot, process);
  }
  return held && held->size() <= kLargest ? std::move(*held) : "";
}

// Beside the last dump, which has just been written.
Status PublishHeld(const Task& task, const fs::path& work_path, symbols::Resolver& resolver) {
  Result<store::HeldDump> held = store::Release(task.held);
  if (!held) return held.error();
  model::Process& process = held->process;
  if (!task.without_lines) resolver.Resolve(process);
  const Result<fs::path> published = store::Publish(work_path, held->snapshot, process, "");
  return published ? Status(Ok{}) : published.error();
}

}  // namespace

void WriteDump(const Task& task, int segment_fd, symbols::Resolver& resolver,
               const Announce& announce, Reply& reply) {
  model::Report& report = reply.report;
  auto snapshot = recorder::TakeSnapshot(segment_fd, task.without_records || task.to_memory
                                                         ? recorder::Parts::kTables
                                                         : recorder::Parts::kTablesAndRings);
  if (snapshot && task.scheduling)
    snapshot->Append(abi::Table::kScheduling, std::span(&*task.scheduling, 1));
  // The events serve only the text files. The older half tells what the newer was caused by.
  Result<model::Process> process =
      snapshot ? recorder::Decode(*snapshot, 2 * store::kRecordsInText) : snapshot.error();
  if (!process) {
    report.error = process.error().message;
    reply.lacked_memory = process.error().code == ErrorCode::kNoMemory;
    // If even a quick look fails, it is not memory that we lack, and nobody can use the segment.
    const bool garbage = !recorder::ReadOutline(segment_fd);
    reply.outcome = garbage ? Reply::Outcome::kUnreadable : Reply::Outcome::kUnwritable;
    if (garbage && task.death && !task.adopted) RemoveSegment(task.segment, segment_fd);
    return;
  }
  const config::DumpSettings settings = config::SettingsOf(
      *process, {.stall_timeout = task.stall_timeout,
                 .record_num = task.record_num,
                 .exit_dumps = task.exit_dumps,
                 .full_history = task.full_history ||
                                 !config::VariableOf(*process, config::kRunIdVariable).empty()});
  model::Dump& dump = process->dump;
  dump.stall_timeout = settings.stall_timeout;
  FillDump(task, *snapshot, *process);
  if (!task.only_tables) dump.hardware = HardwareOf(*process, task.gpus);
  if (task.without_records) dump.notes.emplace_back("no events: the attempts to write them failed");
  report.pid = dump.pid;
  report.process = Describe(*process, dump.time);
  report.readable = true;
  report.death = dump.death;

  if (task.only_tables) {
    AddUsage(task, dump);
    process->out = process->err = {};
    const Result<std::string> tables = store::Hold(*snapshot, *process);
    if (tables && tables->size() < kLongestMessage / 2) reply.held = *tables;
    return;
  }
  const std::string maps = AddSymbols(task, segment_fd, *snapshot, resolver, *process);
  AddUsage(task, dump);
  if (!KeepsOutput(task, report, *process)) process->out = process->err = {};
  if (task.to_memory) {
    // One that was asked for as the process died has nothing that its last dump lacks.
    if (!dump.stacks.empty() || dump.stopped) reply.held = HeldDumpOf(*snapshot, *process);
    return;
  }
  for (const std::string& note : dump.notes) {
    if (note.starts_with(kNoStacks)) report.warnings.push_back(note);
  }
  if (!task.trace_problem.empty()) {
    report.warnings.push_back(dump.notes.emplace_back(model::Printable(task.trace_problem)));
  }
  PlaceDump(task, {*snapshot, *process, maps, settings.exit_dumps, settings.full_history}, announce,
            reply);
  if (!task.held.empty() && reply.outcome == Reply::Outcome::kWritten && report.Failed()) {
    const Status published = PublishHeld(task, report.work_path, resolver);
    if (!published) report.warnings.push_back(published.error().message);
  }
  if (dump.death && reply.outcome != Reply::Outcome::kUnwritable) {
    RemoveSegment(task.segment, segment_fd);
  }
  if (dump.death || reply.outcome != Reply::Outcome::kWritten) return;
  const Status aged =
      store::AgeSchedules(fs::path(report.directory).parent_path(), settings.record_num);
  if (!aged) report.warnings.push_back(aged.error().message);
}

}  // namespace uctrace::daemon
