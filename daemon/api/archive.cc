#include "daemon/api/archive.h"

#include <algorithm>

#include "daemon/api/dump_index.h"
#include "daemon/dump/describe.h"
#include "daemon/host/work_path.h"
#include "model/text.h"
#include "proto/convert.h"
#include "proto/reader.pb.h"
#include "proto/stored_dump.h"
#include "store/retention/aging.h"

namespace uctrace::daemon {
namespace {

constexpr size_t kLongestPieceHead = 64 << 10;

int64_t StartOf(const proto::StoredDumps& job) {
  const auto& dumps = job.dumps();
  if (dumps.empty()) return 0;
  return std::ranges::min_element(dumps, {}, &proto::StoredDump::start_time_ns)->start_time_ns();
}

bool Relay(const Readers::Receive& receive, const std::function<bool(const proto::Piece&)>& send) {
  std::string head;
  std::string data;
  proto::Piece piece;
  while (receive(head, kLongestPieceHead)) {
    if (head.empty()) return true;
    if (!piece.ParseFromString(head) || !receive(data, proto::kLargestPiece)) return false;
    piece.mutable_data()->swap(data);
    if (!send(piece)) return false;
    piece.mutable_data()->swap(data);
  }
  return false;
}

proto::Counters::Totals AsCounters(model::Report report) {
  proto::Counters::Totals counters;
  const model::Counters totals = std::exchange(report.totals, {}).value_or(model::Counters{});
  counters.set_calls(totals.calls);
  counters.set_messages(totals.messages);
  counters.set_bytes(totals.bytes);
  for (const model::TransportCounters& used : totals.transports) {
    proto::Counters::Transport& transport = *counters.add_transports();
    transport.set_name(used.name);
    transport.set_device(used.device);
    transport.set_operations(used.operations);
    transport.set_bytes(used.bytes);
  }
  *counters.mutable_report() = proto::FromModel(report);
  return counters;
}

}  // namespace

std::map<uint32_t, proto::ReaderTask> Archive::TasksFor(const Caller& caller) const {
  const std::shared_ptr<const Config> config = node_.config();
  std::set<uint32_t> users = {caller.uid};
  if (caller.uid == 0) {
    users = UsersWithWorkPaths(*config);
    users.insert(geteuid());
    if (const Result<std::vector<aging::UserWorkPath>> places =
            aging::PlacesIn(config->work_path)) {
      for (const aging::UserWorkPath& place : *places) users.insert(place.owner.credentials.uid);
    }
  }
  std::map<uint32_t, proto::ReaderTask> tasks;
  for (const uint32_t uid : users) {
    proto::ReaderTask& task = tasks[uid];
    task.set_uid(uid);
    task.add_work_paths(config->WorkPathOf(uid));
    for (const std::string& own : RememberedWorkPaths(*config, uid)) task.add_work_paths(own);
  }
  return tasks;
}

proto::StoredJobs Archive::ListJobs(const Caller& caller) {
  proto::StoredJobs all;
  for (auto& [uid, task] : TasksFor(caller)) {
    task.mutable_jobs();
    proto::StoredJobs some;
    if (const Status read = readers_.Ask(task, -1, caller.cancelled, some); read) {
      all.MergeFrom(some);
    } else {
      all.add_problems(read.error().message);
    }
  }
  std::ranges::stable_sort(*all.mutable_jobs(), {}, &proto::StoredJob::start_time_ns);
  return all;
}

proto::StoredDumps Archive::ListDumps(const Caller& caller,
                                      const proto::ListDumpsRequest& request) {
  const bool only_newest = request.job().empty() && request.job_key().empty();
  proto::StoredDumps all;
  for (auto& [uid, task] : TasksFor(caller)) {
    *task.mutable_dumps() = request;
    proto::StoredDumps some;
    if (const Status read = readers_.Ask(task, -1, caller.cancelled, some); !read) {
      all.add_problems(read.error().message);
      continue;
    }
    if (only_newest) (StartOf(some) > StartOf(all) ? all : some).clear_dumps();
    all.MergeFrom(some);
  }
  return all;
}

Status Archive::Fetch(const Caller& caller, const proto::FetchRequest& request,
                      const std::function<bool(const proto::Piece&)>& send) {
  std::map<uint32_t, proto::ReaderTask> tasks = TasksFor(caller);
  for (auto next = request.dumps().begin(); next != request.dumps().end();) {
    const std::optional<uint32_t> owner = OwnerOfDump(next->id());
    const auto task = owner ? tasks.find(*owner) : tasks.end();
    if (task == tasks.end()) {
      proto::Piece piece;
      piece.set_dump((next++)->id());
      piece.set_error(kNoSuchDump);
      if (!send(piece)) break;
      continue;
    }
    proto::FetchRequest& part = *task->second.mutable_fetch();
    part.set_only_tables(request.only_tables());
    part.set_accept_zstd(request.accept_zstd());
    for (part.clear_dumps(); next != request.dumps().end() && OwnerOfDump(next->id()) == owner;) {
      *part.add_dumps() = *next++;
    }
    Status relayed =
        readers_.Ask(task->second, -1, caller.cancelled,
                     [&](const Readers::Receive& next_frame) { return Relay(next_frame, send); });
    if (!relayed) return relayed;
  }
  return Ok{};
}

proto::Counters Archive::Count(const Caller& caller, const std::string& job_key) {
  proto::Counters counters;
  counters.set_time_ns(RealTime());
  for (const SharedSegment& segment : node_.Living(caller.uid, job_key)) {
    model::Report report = ReadReport(*segment, *node_.config());
    readers_.Count(*segment, caller.cancelled, report);
    *counters.add_processes() = AsCounters(std::move(report));
  }
  return counters;
}

}  // namespace uctrace::daemon
