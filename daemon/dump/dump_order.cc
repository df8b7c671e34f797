#include "daemon/dump/dump_order.h"

#include <fmt/core.h>

#include "daemon/dump/describe.h"
#include "daemon/host/log.h"
#include "daemon/host/metrics.h"
#include "daemon/host/work_path.h"
#include "model/text.h"

namespace uctrace::daemon {
namespace {

constexpr std::chrono::minutes kMemoryOfHangs{2};

Task TaskOf(const DumpOrder& order, const Config& config) {
  const Segment& segment = *order.segment;
  Task task = TaskFor(segment, config, order.task);
  task.has_root = order.root != nullptr;
  if (task.to_memory) return task;
  if (order.in_user_folder) {
    const Config chosen{.work_path = task.requested_work_path};
    // If this fails, so will the dump.
    static_cast<void>(MakeUserFolder(chosen, segment.owner));
    task.requested_work_path = chosen.WorkPathOf(segment.owner.uid);
  }
  if (const Status made = MakeUserFolder(config, segment.owner); !made) {
    task.work_path_error = made.error().message;
  }
  return task;
}

Reply Failed(const DumpOrder& order, const Config& config, Reply::Outcome outcome,
             const std::string& why) {
  Reply reply{Reply::Stage::kDone, ReadReport(*order.segment, config), outcome};
  reply.report.death = order.task.death;
  reply.report.error = why;
  return reply;
}

void CountOutcome(const Reply& reply) {
  const model::Report& report = reply.report;
  if (reply.outcome == Reply::Outcome::kUnreadable) Count(Metric::kUnreadableDumps);
  if (reply.outcome == Reply::Outcome::kUnwritable || reply.outcome == Reply::Outcome::kDropped) {
    Count(Metric::kUnwritableDumps);
  }
  if (reply.outcome == Reply::Outcome::kRefused) Count(Metric::kRefusedDumps);
  if (reply.outcome != Reply::Outcome::kWritten) return;
  Count(Metric::kDumpBytes, reply.bytes);
  if (!report.death) return Count(Metric::kScheduleDumps);
  Count(report.death->exit_code ? Metric::kExitDumps : Metric::kStackcoreDumps);
  Count(Metric::kOverwrittenRecords, reply.overwritten);
  Count(Metric::kDroppedRows, reply.dropped);
  Count(Metric::kMalformedRows, reply.malformed);
}

void LogOutcome(const DumpOrder& order, const Reply& reply) {
  const model::Report& report = reply.report;
  const std::string what = fmt::format(
      "pid {} of uid {} ({}): ", report.pid, report.uid,
      report.death ? model::DeathText(*report.death) : std::string(model::Name(order.task.reason)));
  for (const std::string& warning : report.warnings) LogWarning(what + warning);
  const auto log = report.death && !report.Failed() ? LogDetail : LogInfo;
  switch (reply.outcome) {
    case Reply::Outcome::kWritten:
      return log(what + "wrote " + report.directory);
    case Reply::Outcome::kNeedless:
      return log(what + (report.omitted ? "exit dumps are off" : "it was dumped before"));
    case Reply::Outcome::kUnwritable:
      return LogWarning(what + report.error + "; keeping " + order.segment->name);
    case Reply::Outcome::kDropped:
      return LogWarning(what + report.error);
    default:
      return LogRefusal(report.uid, what + report.error);
  }
}

int RootOf(const DumpOrder& order) { return order.root ? order.root->directory.get() : -1; }

// Segments that pile up in /dev/shm take the memory of later jobs.
void DropUnlessKept(const DumpOrder& order, Reply& reply) {
  if (reply.outcome != Reply::Outcome::kUnwritable || !order.may_keep) return;
  model::Report& report = reply.report;
  const bool failure = report.Failed();
  if (order.may_keep(failure)) return;
  RemoveSegment(order.segment->name, order.segment->fd.get());
  reply.outcome = Reply::Outcome::kDropped;
  report.omitted = true;
  report.error = report.error + "; the record was dropped, since " +
                 (failure ? "too many wait in /dev/shm" : "the process ended well");
}

// After an attempt that crashed or was killed. The stack goes last, since nothing can replace it.
// Returns what is left out now, or null if nothing more can be.
const char* LeaveOutMore(Task& task) {
  if (!task.without_records) {
    task.without_records = true;
    return "without its rings";
  }
  if (!task.without_lines) {
    task.without_lines = true;
    return "without source lines";
  }
  if (task.without_stacks) return nullptr;
  task.without_stacks = true;
  return "without stacks";
}

}  // namespace

Task TaskFor(const Segment& segment, const Config& config, Task task) {
  const config::Settings& settings = config.settings;
  task.uid = segment.owner.uid;
  task.gid = segment.owner.gid;
  task.adopted = segment.adopted;
  task.segment = segment.name;
  task.pid = segment.pid;
  task.work_path = config.WorkPathOf(segment.owner.uid);
  task.stall_timeout = settings.dumps.stall_timeout;
  task.record_num = settings.dumps.record_num;
  task.exit_dumps = settings.dumps.exit_dumps;
  task.full_history = settings.dumps.full_history;
  task.serves_node = !config.is_private;
  task.min_free = settings.aging.min_free;
  task.max_trace_bytes = settings.limits.trace.max_bytes;
  // Half, since dumps are refused while a user's running jobs exceed it.
  task.max_trace_bytes_in_node = settings.aging.user.max_bytes / 2;
  return task;
}

Reply DumpWriter::Write(const DumpOrder& order, WorkerProcess& worker) {
  const std::shared_ptr<const Config> config = config_.Get();
  if (order.task.to_memory) {  // It is taken on speculation, so nobody is told how it went.
    return worker
        .Ask(TaskOf(order, *config), *order.segment, RootOf(order), /*work_path_timeout=*/0)
        .reply;
  }
  Reply reply = order.refusal
                    ? Failed(order, *config, Reply::Outcome::kRefused, order.refusal->message)
                    : TryToWrite(order, *config, worker);
  reply.report.uid = order.segment->owner.uid;
  DropUnlessKept(order, reply);
  CountOutcome(reply);
  LogOutcome(order, reply);
  return reply;
}

Reply DumpWriter::TryToWrite(const DumpOrder& order, const Config& config, WorkerProcess& worker) {
  constexpr char kHangs[] = "the dump was not written in time: does the file system hang?";
  const Hangs known = KnownHangs(order);
  if (known.last_path && !order.task.may_spill)
    return Failed(order, config, Reply::Outcome::kUnwritable, kHangs);
  Task task = TaskOf(order, config);
  task.without_lines = known.program_files;
  task.without_stacks = known.program_files;
  task.without_own_path = known.own_path || known.last_path;
  task.without_last_path = known.last_path;
  for (int crashes = 0;;) {
    const auto [reply, failure] =
        worker.Ask(task, *order.segment, RootOf(order), config.settings.work_path_timeout);
    if (reply.lacked_memory && !task.without_records) {
      task.without_records = true;
      continue;
    }
    if (reply.stage == Reply::Stage::kDone) return reply;
    const char* remedy = nullptr;
    if (failure.code != ErrorCode::kTimeout) {
      // The first time, it may have been the OOM killer's choice or a scheduler's clean-up.
      remedy = crashes++ == 0 ? "again" : LeaveOutMore(task);
    } else if (reply.stage == Reply::Stage::kOwnPath) {
      NoteHang(order, &Hangs::own_path);
      task.without_own_path = true;
      remedy = "without its own work path";
    } else if (reply.stage == Reply::Stage::kLastPath) {
      NoteHang(order, &Hangs::last_path);
      if (!order.task.may_spill) return Failed(order, config, Reply::Outcome::kUnwritable, kHangs);
      task.without_own_path = true;
      task.without_last_path = true;
      remedy = "without a work path";
    } else if (reply.stage == Reply::Stage::kReading && !task.without_stacks) {
      // The program's own files are the likeliest cause, and a stack needs them.
      NoteHang(order, &Hangs::program_files);
      task.without_lines = true;
      task.without_stacks = true;
      remedy = "without the program's files";
    }
    if (remedy == nullptr)
      return Failed(order, config, Reply::Outcome::kUnwritable, failure.message);
    LogWarning(fmt::format("{}: {}; trying {}", order.segment->name, failure.message, remedy));
  }
}

DumpWriter::Hangs DumpWriter::KnownHangs(const DumpOrder& order) {
  const std::lock_guard lock(mutex_);
  std::erase_if(hangs_, [](const auto& entry) { return entry.second.until < os::Clock::now(); });
  const auto found =
      hangs_.find({order.segment->owner.uid, order.job_key, order.task.requested_work_path});
  return found == hangs_.end() ? Hangs{} : found->second;
}

void DumpWriter::NoteHang(const DumpOrder& order, bool Hangs::*what) {
  const std::lock_guard lock(mutex_);
  Hangs& hangs = hangs_[{order.segment->owner.uid, order.job_key, order.task.requested_work_path}];
  hangs.until = os::Clock::now() + kMemoryOfHangs;
  hangs.*what = true;
}

}  // namespace uctrace::daemon
