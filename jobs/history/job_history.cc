#include "jobs/history/job_history.h"

#include <algorithm>

#include "model/bounds.h"
#include "store/store.h"

namespace uctrace::jobs {
namespace {

using analysis::ProcessIndex;
using store::ProcessHistory;

constexpr model::DurationNs kRounding = 1000;  // More than a time loses on its way between clocks.

// Damage is reported when the rings are read again.
analysis::Clocks FitClocks(const model::Job& job, const std::vector<ProcessIndex>* chosen) {
  return analysis::Clocks(job, [&](ProcessIndex index) -> std::optional<model::Process> {
    if (chosen != nullptr && !std::ranges::binary_search(*chosen, index)) return std::nullopt;
    std::vector<model::Problem> damage;
    auto whole =
        store::LoadProcess(job.processes[index].dump.directory, recorder::Parts::kTablesAndRings,
                           &damage, job.processes[index].first_rank);
    if (!whole || !damage.empty()) return std::nullopt;
    return std::move(*whole);
  });
}

}  // namespace

JobHistory::JobHistory(model::Job& job, const std::vector<ProcessIndex>* chosen)
    : job_(job), clocks_(FitClocks(job, chosen)) {
  clocks_.Correct(job);
}

void JobHistory::Read(ProcessIndex index, const Take& take) {
  std::optional<ProcessHistory> history = Open(index, ProcessHistory::Company::kAlone);
  store::HistoryPiece piece;
  while (history && Next(index, *history, piece)) take(piece.events, piece.gaps);
}

uint64_t JobHistory::Size(ProcessIndex index) const {
  const model::Process& process = job_.processes[index];
  if (process.dump.trace) return process.dump.trace->records;
  uint64_t size = 0;
  for (const model::Thread& thread : process.threads) {
    size += std::min(thread.records, thread.ring_capacity);
  }
  return size;
}

bool JobHistory::IsWhole(ProcessIndex index) const {
  return job_.processes[index].losses.overwritten == 0;
}

std::optional<ProcessHistory> JobHistory::Open(ProcessIndex index,
                                               ProcessHistory::Company company) {
  const model::Process& process = job_.processes[index];
  Result<ProcessHistory> history =
      ProcessHistory::Open(process.dump.directory, company, process.first_rank);
  if (!history) {
    AddProblems({{process.dump.directory, history.error().message, process.rank}});
    return std::nullopt;
  }
  AddProblems(history->TakeProblems());
  return std::move(*history);
}

store::HistoryOutline JobHistory::OutlineOf(ProcessIndex index,
                                            const ProcessHistory& history) const {
  store::HistoryOutline outline = history.Outline();
  outline.first = clocks_.JobTime(index, outline.first);
  outline.last = clocks_.JobTime(index, outline.last);
  for (auto& stretch : outline.stretches) stretch.start = clocks_.JobTime(index, stretch.start);
  Correct(index, outline.gaps);
  return outline;
}

void JobHistory::Seek(ProcessIndex index, ProcessHistory& history,
                      analysis::TimeSpan window) const {
  const auto local = [&](model::TimeNs time) {
    return clocks_.LocalTime(index, std::clamp<model::TimeNs>(time, 0, kMaxNs));
  };
  history.Seek(local(window.start) - kRounding, local(window.end) + kRounding);
}

bool JobHistory::Next(ProcessIndex index, ProcessHistory& history, store::HistoryPiece& piece) {
  const bool more = history.Next(piece);
  AddProblems(history.TakeProblems());
  job_.processes[index].texts.swap(piece.texts);
  if (clocks_.hosts() < 2) return more;
  model::Process carrier;
  carrier.events.swap(piece.events);
  clocks_.Correct(index, carrier);
  carrier.events.swap(piece.events);
  Correct(index, piece.gaps);
  return more;
}

void JobHistory::Correct(ProcessIndex index, std::vector<model::Gap>& gaps) const {
  for (model::Gap& gap : gaps) {
    gap.start = clocks_.JobTime(index, gap.start);
    gap.end = clocks_.JobTime(index, gap.end);
  }
}

// Loading the tables has already found a file that was cut off.
void JobHistory::AddProblems(const std::vector<model::Problem>& found) {
  if (found.empty()) return;
  const std::scoped_lock lock(problems_mutex_);
  for (const model::Problem& problem : found) {
    const auto same = [&](const model::Problem& other) {
      return other.path == problem.path && other.message == problem.message;
    };
    if (std::ranges::none_of(job_.problems, same)) job_.problems.push_back(problem);
  }
}

}  // namespace uctrace::jobs
