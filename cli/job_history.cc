#include "cli/job_history.h"

#include <algorithm>
#include <map>

#include "model/annotations.h"
#include "store/store.h"

namespace uctrace::cli {
namespace {

using analysis::ProcessIndex;

Result<model::Process> LoadRings(const model::Process& process,
                                 std::vector<model::Problem>& damage) {
  return store::LoadProcess(process.dump.directory, recorder::Parts::kTablesAndRings, &damage);
}

// Damage is reported when the rings are read again.
analysis::Clocks FitClocks(const model::Job& job) {
  return analysis::Clocks(job, [&](ProcessIndex index) -> std::optional<model::Process> {
    std::vector<model::Problem> damage;
    auto whole = LoadRings(job.processes[index], damage);
    if (!whole || !damage.empty()) return std::nullopt;
    return std::move(*whole);
  });
}

std::vector<model::Gap> WrappedRings(const model::Process& process) {
  std::map<uint64_t, const model::Event*> oldest;
  for (const model::Event& event : process.events) {
    if (process.op(event.op).kind == OpKind::kObjectRecord) continue;
    const model::Event*& held = oldest[model::RingOf(event)];
    if (held == nullptr || event.position < held->position) held = &event;
  }
  std::vector<model::Gap> gaps;
  for (const auto& [ring, event] : oldest) {
    if (event->position == 0 || process.losses.overwritten == 0) continue;
    gaps.push_back({.thread = event->layer == Layer::kApplication ? uint16_t{0} : event->thread,
                    .records = event->position,
                    .start = process.start_time,
                    .end = model::WrittenAt(*event)});
  }
  return gaps;
}

}  // namespace

JobHistory::JobHistory(model::Job& job) : job_(job), clocks_(FitClocks(job)) {
  clocks_.Correct(job);
}

void JobHistory::Read(ProcessIndex index, const Take& take) {
  model::Process& process = job_.processes[index];
  std::vector<model::Problem> damage;
  auto whole = LoadRings(process, damage);
  if (!whole) damage.push_back({process.dump.directory, whole.error().message, process.rank});
  AddProblems(damage);
  if (!whole) return;
  clocks_.Correct(index, *whole);
  std::swap(process.texts, whole->texts);
  take(whole->events, WrappedRings(*whole));
  std::swap(process.texts, whole->texts);
}

uint64_t JobHistory::Size(ProcessIndex index) const {
  uint64_t size = 0;
  for (const model::Thread& thread : job_.processes[index].threads) {
    size += std::min(thread.records, thread.ring_capacity);
  }
  return size;
}

bool JobHistory::IsWhole(ProcessIndex index) const {
  return job_.processes[index].losses.overwritten == 0;
}

// Loading the tables has already found a file that was cut off.
void JobHistory::AddProblems(const std::vector<model::Problem>& found) {
  const std::scoped_lock lock(problems_mutex_);
  for (const model::Problem& problem : found) {
    const auto same = [&](const model::Problem& other) {
      return other.path == problem.path && other.message == problem.message;
    };
    if (std::ranges::none_of(job_.problems, same)) job_.problems.push_back(problem);
  }
}

}  // namespace uctrace::cli
