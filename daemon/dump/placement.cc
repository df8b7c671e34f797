#include "daemon/dump/placement.h"

#include <fmt/core.h>

#include <numeric>

#include "config/settings.h"
#include "model/text.h"
#include "store/listing.h"
#include "store/retention/survey.h"
#include "store/store.h"
#include "store/trace/attach.h"
#include "store/trace/growing.h"
#include "store/write/last_dump.h"
#include "store/write/spill.h"

namespace uctrace::daemon {
namespace {

namespace fs = std::filesystem;

bool IsWithin(const fs::path& path, const fs::path& folder) {
  const fs::path below = path.lexically_normal().lexically_relative(folder.lexically_normal());
  return !below.empty() && *below.begin() != "..";
}

Status CheckRoom(const Task& task, bool failure) {
  if (!task.work_path_error.empty()) return Error{task.work_path_error};
  std::error_code error;
  const fs::space_info space = fs::space(task.work_path, error);
  if (error || space.capacity == 0) return Ok{};  // Writing will tell.
  const uint64_t reserve = MinFreeOf(task, space.capacity);
  if (space.available >= reserve / (failure ? config::kReserveDivisorForFailures : 1)) return Ok{};
  return Error{
      fmt::format("the disk of the work path {} is full: {} is free, and {} must stay so "
                  "(aging.min_free)",
                  task.work_path, model::SizeText(space.available), model::SizeText(reserve))};
}

void NoteWritten(const fs::path& directory, const model::Losses& losses, Reply& reply) {
  std::error_code error;
  for (fs::directory_iterator file(directory, error), end; file != end; file.increment(error)) {
    const uintmax_t size = file->file_size(error);
    if (!error) reply.bytes += size;
  }
  reply.overwritten = losses.overwritten;
  reply.dropped = std::accumulate(losses.dropped.begin(), losses.dropped.end(), uint64_t{0});
  reply.malformed = losses.malformed;
}

class Placer {
 public:
  Placer(const Task& task, const DumpContent& content, Reply& reply)
      : task_(task), content_(content), reply_(reply), report_(reply.report) {}

  // Unless it fails, the outcome is set.
  Status TryAt(const fs::path& work_path) {
    model::Process& process = content_.process;
    const bool traced = store::TraceSizeOf(process).has_value();
    if (traced) FindTrace(work_path);
    const bool failure = report_.Failed();
    // A daemon may have died between writing this dump and removing the segment.
    if (const auto earlier =
            report_.death ? store::FindLastDump(work_path, process) : std::nullopt) {
      return Conclude(Reply::Outcome::kNeedless, work_path, *earlier);
    }
    // After a stall or an error, only the last dump tells that the process came through.
    if (report_.death && !failure && !content_.exit_dumps && !store::HasDumps(work_path, process)) {
      report_.omitted = true;
      return Conclude(Reply::Outcome::kNeedless, work_path, {});
    }
    if (IsInNodeWorkPath(task_, work_path)) {
      constexpr char kExcess[] =
          "the user's running jobs exceed aging.user.max_bytes by themselves";
      if (failure && task_.excess > 1) return Error{kExcess};
      if (!failure && task_.excess > 0) {
        report_.error = kExcess;
        report_.omitted = report_.death.has_value();
        return Conclude(Reply::Outcome::kRefused, work_path, {});
      }
      if (Status room = CheckRoom(task_, failure); !room) return room;
    }
    const model::Losses losses = process.losses;
    const auto publish = [&] {
      const recorder::Snapshot& snapshot = content_.snapshot;
      if (!traced && !failure && report_.death && !content_.full_history) {
        return store::PublishCompactly(work_path, snapshot, process);
      }
      return traced ? store::PublishWithTrace(work_path, snapshot, process, content_.maps, trace_)
                    : store::Publish(work_path, snapshot, process, content_.maps);
    };
    Result<fs::path> directory = publish();
    // The last round removes nothing, but another worker may have.
    for (size_t jobs = 1; jobs > 0 && !directory && directory.error().code == ErrorCode::kNoSpace &&
                          (failure || process.dump.reason == model::DumpReason::kStall);) {
      jobs = 2 * aging::RemoveOldestHealthyJobs(work_path, jobs);
      directory = publish();
    }
    reply_.lacked_memory = !directory && directory.error().code == ErrorCode::kNoMemory;
    if (!directory) return directory.error();
    NoteWritten(*directory, traced ? process.losses : losses, reply_);
    return Conclude(Reply::Outcome::kWritten, work_path, *directory);
  }

 private:
  // Its drainer has chosen one of two work paths, and either may hang.
  void FindTrace(const fs::path& work_path) {
    const std::optional<fs::path> own = config::WorkPathOf(content_.process);
    std::vector<fs::path> places = {work_path};
    if (!task_.without_last_path && work_path == store::SpillPath(geteuid())) {
      places.emplace_back(task_.work_path);
    }
    if (own && !task_.without_own_path) places.push_back(*own);
    if (!task_.requested_work_path.empty()) places.emplace_back(task_.work_path);
    for (const fs::path& place : places) {
      const fs::path trace = store::GrowingTracePath(place, content_.process);
      if (trace_.empty() && store::StatusOf(trace)) trace_ = trace;
    }
  }

  Ok Conclude(Reply::Outcome outcome, const fs::path& work_path, const fs::path& directory) {
    if (report_.death && !trace_.empty()) unlink(trace_.c_str());
    reply_.outcome = outcome;
    report_.work_path = work_path;
    report_.directory = directory;
    return {};
  }

  const Task& task_;
  const DumpContent& content_;
  Reply& reply_;
  model::Report& report_;
  fs::path trace_;  // The growing one; empty if there is none.
};

}  // namespace

bool IsInNodeWorkPath(const Task& task, const fs::path& work_path) {
  return task.serves_node && IsWithin(work_path, task.work_path);
}

uint64_t MinFreeOf(const Task& task, uint64_t capacity) {
  return config::Aging{.min_free = task.min_free}.MinFreeOf(capacity);
}

void PlaceDump(const Task& task, const DumpContent& content, const Announce& announce,
               Reply& reply) {
  Placer placer(task, content, reply);
  const bool requested = !task.requested_work_path.empty();
  const fs::path last = requested ? task.requested_work_path : task.work_path;
  fs::path own = requested ? last : config::WorkPathOf(content.process).value_or(last);
  if (IsWithin(own, last) && IsWithin(last, own)) own = last;  // As with a slash at its end.
  std::string passed_over;
  if (own != last && task.without_own_path) {
    passed_over = "the work path " + own.string() + " does not answer";
  } else if (own != last) {
    announce(Reply::Stage::kOwnPath);
    const Status placed = placer.TryAt(own);
    if (placed) return;
    passed_over = placed.error().message;
  }
  model::Report& report = reply.report;
  const auto try_at = [&](Reply::Stage stage, const Result<fs::path>& work_path) {
    announce(stage);
    const Status placed = work_path ? placer.TryAt(*work_path) : work_path.error();
    if (!placed) passed_over += (passed_over.empty() ? "" : "; ") + placed.error().message;
    if (placed && !passed_over.empty() && !report.directory.empty()) {
      report.warnings.push_back(passed_over + "; used " + work_path->string());
    }
    return static_cast<bool>(placed);
  };
  if (task.without_last_path) {
    passed_over = "the work path " + last.string() + " does not answer";
  } else if (try_at(Reply::Stage::kLastPath, last)) {
    return;
  }
  if (task.may_spill && !requested && !reply.lacked_memory && report.Failed() &&
      try_at(Reply::Stage::kSpill, store::MakeSpillPath())) {
    return;
  }
  reply.outcome = Reply::Outcome::kUnwritable;
  report.error = passed_over;
}

}  // namespace uctrace::daemon
