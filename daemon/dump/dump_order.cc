#include "daemon/dump/dump_order.h"

#include <fmt/core.h>

#include "daemon/dump/describe.h"
#include "daemon/host/log.h"
#include "daemon/host/metrics.h"
#include "daemon/host/work_path.h"
#include "model/text.h"
#include "proto/convert.h"
#include "store/format/hardware.h"

namespace uctrace::daemon {
namespace {

using proto::Reply;

constexpr std::chrono::minutes kMemoryOfHangs{2};

proto::Task TaskOf(const DumpOrder& order, const Config& config) {
  const Segment& segment = *order.segment;
  proto::Task task = TaskFor(segment, config);
  if (order.death) *task.mutable_death() = proto::FromModel(*order.death);
  task.set_reason(static_cast<uint32_t>(order.reason));
  task.set_last_progress_ns(order.last_progress);
  task.set_stood_until_ns(order.stood_until);
  task.set_in_long_wait(order.in_long_wait);
  task.set_to_memory(order.to_memory);
  task.set_held(order.held);
  task.set_has_root(order.root != nullptr);
  task.set_may_spill(order.may_spill);
  for (const model::Usage& usage : order.usage) {
    proto::Task::Usage& added = *task.add_usage();
    added.set_time_ns(usage.time);
    added.set_resident(usage.resident);
    added.set_cpu_ns(usage.cpu);
  }
  if (order.to_memory) return task;
  task.set_requested_work_path(order.work_path);
  if (order.in_user_folder) {
    const Config chosen{.work_path = order.work_path};
    // If this fails, so will the dump.
    static_cast<void>(MakeUserFolder(chosen, segment.owner));
    task.set_requested_work_path(chosen.WorkPathOf(segment.owner.uid));
  }
  task.set_trace_problem(order.trace_problem);
  task.set_excess(order.excess);
  task.set_gpus(store::EncodeHardware({.gpus = order.gpus}));
  if (const Status made = MakeUserFolder(config, segment.owner); !made) {
    task.set_work_path_error(made.error().message);
  }
  return task;
}

Reply Failed(const DumpOrder& order, const Config& config, Reply::Outcome outcome,
             const std::string& why) {
  Reply reply;
  proto::Report& report = *reply.mutable_report() = ReadReport(*order.segment, config);
  if (order.death) *report.mutable_death() = proto::FromModel(*order.death);
  report.set_error(why);
  reply.set_outcome(outcome);
  return reply;
}

void CountOutcome(const Reply& reply) {
  const proto::Report& report = reply.report();
  if (reply.outcome() == Reply::UNREADABLE) Count(Metric::kUnreadableDumps);
  if (reply.outcome() == Reply::UNWRITABLE || reply.outcome() == Reply::DROPPED) {
    Count(Metric::kUnwritableDumps);
  }
  if (reply.outcome() == Reply::REFUSED) Count(Metric::kRefusedDumps);
  if (reply.outcome() != Reply::WRITTEN) return;
  Count(Metric::kDumpBytes, reply.bytes());
  if (!report.has_death()) return Count(Metric::kScheduleDumps);
  Count(report.death().has_exit_code() ? Metric::kExitDumps : Metric::kStackcoreDumps);
  Count(Metric::kOverwrittenRecords, reply.overwritten());
  Count(Metric::kDroppedRows, reply.dropped());
  Count(Metric::kMalformedRows, reply.malformed());
}

void LogOutcome(const DumpOrder& order, const Reply& reply) {
  const proto::Report& report = reply.report();
  const std::string what =
      fmt::format("pid {} of uid {} ({}): ", report.pid(), report.uid(),
                  report.has_death() ? model::DeathText(proto::ToModel(report.death()))
                                     : std::string(model::Name(order.reason)));
  for (const std::string& warning : report.warnings()) LogWarning(what + warning);
  switch (reply.outcome()) {
    case Reply::WRITTEN:
      return LogInfo(what + "wrote " + report.directory());
    case Reply::NEEDLESS:
      return LogInfo(what + (report.omitted() ? "exit dumps are off" : "it was dumped before"));
    case Reply::UNWRITABLE:
      return LogWarning(what + report.error() + "; keeping " + order.segment->name);
    case Reply::DROPPED:
      return LogWarning(what + report.error());
    default:
      return LogRefusal(report.uid(), what + report.error());
  }
}

int RootOf(const DumpOrder& order) { return order.root ? order.root->directory.get() : -1; }

// Segments that pile up in /dev/shm take the memory of later jobs.
void DropUnlessKept(const DumpOrder& order, Reply& reply) {
  if (reply.outcome() != Reply::UNWRITABLE || !order.may_keep) return;
  proto::Report& report = *reply.mutable_report();
  const bool failure = proto::EndedBadly(report);
  if (order.may_keep(failure)) return;
  RemoveSegment(order.segment->name, order.segment->fd.get());
  reply.set_outcome(Reply::DROPPED);
  report.set_omitted(true);
  report.set_error(report.error() + "; the record was dropped, since " +
                   (failure ? "too many wait in /dev/shm" : "the process ended well"));
}

// After an attempt that crashed or was killed. The stack goes last, since nothing can replace it.
// Returns what is left out now, or null if nothing more can be.
const char* LeaveOutMore(proto::Task& task) {
  if (!task.without_records()) {
    task.set_without_records(true);
    return "without its rings";
  }
  if (!task.without_lines()) {
    task.set_without_lines(true);
    return "without source lines";
  }
  if (task.without_stacks()) return nullptr;
  task.set_without_stacks(true);
  return "without stacks";
}

}  // namespace

proto::Task TaskFor(const Segment& segment, const Config& config) {
  const config::Settings& settings = config.settings;
  proto::Task task;
  task.set_uid(segment.owner.uid);
  task.set_gid(segment.owner.gid);
  task.set_adopted(segment.adopted);
  task.set_segment(segment.name);
  task.set_pid(segment.pid);
  task.set_work_path(config.WorkPathOf(segment.owner.uid));
  task.set_stall_timeout_ns(settings.dumps.stall_timeout);
  task.set_record_num(settings.dumps.record_num);
  task.set_exit_dumps(settings.dumps.exit_dumps);
  task.set_serves_node(!config.is_private);
  if (settings.aging.min_free) task.set_min_free(*settings.aging.min_free);
  task.set_max_trace_bytes(settings.limits.trace.max_bytes);
  // Half, since dumps are refused while a user's running jobs exceed it.
  task.set_max_trace_bytes_in_node(settings.aging.user.max_bytes / 2);
  return task;
}

Reply DumpWriter::Write(const DumpOrder& order, WorkerProcess& worker) {
  const std::shared_ptr<const Config> config = config_.Get();
  if (order.to_memory) {  // It is taken on speculation, so nobody is told how it went.
    return worker
        .Ask(TaskOf(order, *config), *order.segment, RootOf(order), /*work_path_timeout=*/0)
        .reply;
  }
  Reply reply = order.refusal ? Failed(order, *config, Reply::REFUSED, order.refusal->message)
                              : TryToWrite(order, *config, worker);
  reply.mutable_report()->set_uid(order.segment->owner.uid);
  DropUnlessKept(order, reply);
  CountOutcome(reply);
  LogOutcome(order, reply);
  return reply;
}

Reply DumpWriter::TryToWrite(const DumpOrder& order, const Config& config, WorkerProcess& worker) {
  constexpr char kHangs[] = "the dump was not written in time: does the file system hang?";
  const Hangs known = KnownHangs(order);
  if (known.last_path && !order.may_spill) return Failed(order, config, Reply::UNWRITABLE, kHangs);
  proto::Task task = TaskOf(order, config);
  task.set_without_lines(known.program_files);
  task.set_without_stacks(known.program_files);
  task.set_without_own_path(known.own_path || known.last_path);
  task.set_without_last_path(known.last_path);
  for (int crashes = 0;;) {
    const auto [reply, failure] =
        worker.Ask(task, *order.segment, RootOf(order), config.settings.work_path_timeout);
    if (reply.lacked_memory() && !task.without_records()) {
      task.set_without_records(true);
      continue;
    }
    if (reply.has_report()) return reply;
    const char* remedy = nullptr;
    if (failure.code != ErrorCode::kTimeout) {
      // The first time, it may have been the OOM killer's choice or a scheduler's clean-up.
      remedy = crashes++ == 0 ? "again" : LeaveOutMore(task);
    } else if (reply.stage() == Reply::OWN_PATH) {
      NoteHang(order, &Hangs::own_path);
      task.set_without_own_path(true);
      remedy = "without its own work path";
    } else if (reply.stage() == Reply::LAST_PATH) {
      NoteHang(order, &Hangs::last_path);
      if (!order.may_spill) return Failed(order, config, Reply::UNWRITABLE, kHangs);
      task.set_without_own_path(true);
      task.set_without_last_path(true);
      remedy = "without a work path";
    } else if (reply.stage() == Reply::READING && !task.without_stacks()) {
      // The program's own files are the likeliest cause, and a stack needs them.
      NoteHang(order, &Hangs::program_files);
      task.set_without_lines(true);
      task.set_without_stacks(true);
      remedy = "without the program's files";
    }
    if (remedy == nullptr) return Failed(order, config, Reply::UNWRITABLE, failure.message);
    LogWarning(fmt::format("{}: {}; trying {}", order.segment->name, failure.message, remedy));
  }
}

DumpWriter::Hangs DumpWriter::KnownHangs(const DumpOrder& order) {
  const std::lock_guard lock(mutex_);
  std::erase_if(hangs_, [](const auto& entry) { return entry.second.until < os::Clock::now(); });
  const auto found = hangs_.find({order.segment->owner.uid, order.job_key, order.work_path});
  return found == hangs_.end() ? Hangs{} : found->second;
}

void DumpWriter::NoteHang(const DumpOrder& order, bool Hangs::*what) {
  const std::lock_guard lock(mutex_);
  Hangs& hangs = hangs_[{order.segment->owner.uid, order.job_key, order.work_path}];
  hangs.until = os::Clock::now() + kMemoryOfHangs;
  hangs.*what = true;
}

}  // namespace uctrace::daemon
