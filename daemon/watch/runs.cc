#include "daemon/watch/runs.h"

#include <algorithm>

namespace uctrace::daemon {
namespace {

// A run may start processes without end.
constexpr size_t kMostEnded = 16384;

}  // namespace

bool Run::Covers(uint32_t process_uid, const std::string& run_id) const {
  return (uid == 0 || uid == process_uid) && (run_id == id || run_id.starts_with(id + "/"));
}

void Run::DropDeadCallers() {
  std::erase_if(callers, [](const auto& caller) { return caller.second.handle.Ended(); });
}

void Runs::Begin(const os::Peer& caller, const model::RunBegin& request, Admission::Ticket ticket) {
  std::shared_ptr<Run> run = Find(caller.user.uid, request.id);
  if (!run) run = runs_.emplace_back(std::make_shared<Run>(Run{caller.user.uid, request.id}));
  run->callers.emplace(caller.pid, Run::Caller{os::ProcessHandle(caller.pid), std::move(ticket)});
  run->has_first_rank |= request.rank == 0;
  run->wants_verdicts |= request.wants_verdicts;
}

std::shared_ptr<Run> Runs::Find(uint32_t uid, const std::string& id) const {
  const auto found = std::ranges::find_if(
      runs_, [&](const auto& run) { return run->uid == uid && run->id == id; });
  return found != runs_.end() ? *found : nullptr;
}

bool Runs::IsUnderWay(uint32_t uid, const std::string& id) const {
  const std::shared_ptr<Run> run = Find(uid, id);
  return run && (!run->callers.empty() || run->ending > 0);
}

bool Runs::WantVerdicts(uint32_t process_uid, const std::string& run_id) const {
  return std::ranges::any_of(runs_, [&](const auto& run) {
    return run->wants_verdicts && run->Covers(process_uid, run_id);
  });
}

void Runs::NoteEnded(const model::Report& report) {
  for (const auto& run : runs_) {
    if (!run->Covers(report.uid, report.process.run_id)) continue;
    if (run->ended.size() == kMostEnded) run->ended.pop_front();
    run->ended.push_back(report);
  }
}

void Runs::NoteStall(const model::Reports& reports) {
  for (const auto& run : runs_) {
    model::Stall stall;
    for (const model::Report& report : reports) {
      if (run->Covers(report.uid, report.process.run_id)) stall.reports.push_back(report);
    }
    stall.number = run->stall.number + 1;
    if (!stall.reports.empty()) run->stall = std::move(stall);
  }
}

void Runs::Prune() {
  runs_.remove_if([](const auto& run) {
    // One living caller is enough, so a node's worth of them costs no more than one.
    auto& callers = run->callers;
    while (!callers.empty() && callers.begin()->second.handle.Ended())
      callers.erase(callers.begin());
    return callers.empty() && run->ending == 0;
  });
}

}  // namespace uctrace::daemon
