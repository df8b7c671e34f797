#include "analysis/clocks/clocks.h"

#include <algorithm>
#include <map>

#include "analysis/clocks/message_pairs.h"
#include "analysis/clocks/synchronizing_collectives.h"
#include "analysis/findings/wording.h"
#include "model/bounds.h"

namespace uctrace::analysis {
namespace {

using model::TimeNs;

TimeNs Bounded(TimeNs time) { return std::clamp<TimeNs>(time, 1, kMaxNs); }

// A correction changes so slowly that each round gains four digits.
TimeNs Uncorrected(const HostClock& clock, TimeNs of_job) {
  TimeNs local = of_job;
  for (int round = 0; round < 4; ++round) local = Bounded(of_job - clock.Correction(local));
  return local;
}

}  // namespace

Clocks::Clocks(const model::Job& job, const RingLoader& load) {
  std::map<Machine, HostIndex> indexes;
  for (const model::Process& process : job.processes) {
    const auto [entry, fresh] = indexes.try_emplace(MachineOf(process), names_.size());
    if (fresh) names_.emplace_back(entry->first.first);
    host_of_.push_back(entry->second);
  }
  fit_.hosts.resize(hosts());
  if (hosts() < 2) return;

  const Roster roster(job);
  const CommIndex comms(job, roster);
  CollectiveFinder synchronizations(job, comms, host_of_);
  MessagePairFinder message_pairs(job, roster, comms, host_of_);
  for (const ProcessIndex index : roster.members()) {
    if (!load || roster.Find(job.processes[index].rank) != index) continue;
    if (const std::optional<model::Process> whole = load(index)) {
      synchronizations.AddRings(index, *whole);
      message_pairs.AddRings(index, *whole);
    }
  }
  fit_ = FitClocks(hosts(), {message_pairs.TakeMessagePairs(), synchronizations.TakeCollectives()},
                   StartUpOf(job, roster, host_of_));
  start_ = kMaxNs;
  for (ProcessIndex index = 0; index < job.processes.size(); ++index) {
    start_ = std::min(start_, JobTime(index, job.processes[index].start_time));
  }
}

TimeNs Clocks::JobTime(ProcessIndex process, TimeNs local) const {
  const HostClock& clock = ClockOf(process);
  return local == 0 || clock.knots.empty() ? local : Bounded(local + clock.Correction(local));
}

TimeNs Clocks::LocalTime(ProcessIndex process, TimeNs of_job) const {
  const HostClock& clock = ClockOf(process);
  return of_job == 0 || clock.knots.empty() ? of_job : Uncorrected(clock, of_job);
}

model::DurationNs Clocks::Error(ProcessIndex process, TimeNs of_job) const {
  return of_job == 0 ? 0 : ClockOf(process).Error(LocalTime(process, of_job));
}

model::DurationNs Clocks::ErrorBetween(ProcessIndex a, ProcessIndex b, TimeNs of_job) const {
  return HostOf(a) == HostOf(b) ? 0 : Error(a, of_job) + Error(b, of_job);
}

ClockReport Clocks::Report(TimeNs from, TimeNs to) const {
  if (hosts() < 2) return {};
  ClockReport report{
      .reference = fit_.reference, .start = start_, .contradiction = fit_.contradiction};
  for (HostIndex host = 0; host < hosts(); ++host) {
    const HostClock& clock = fit_.hosts[host];
    const TimeNs end = Uncorrected(clock, to);
    report.hosts.push_back(
        {.name = names_[host],
         .basis = clock.basis,
         .offset = -clock.Correction(end),
         .error = clock.WorstError(std::min(Uncorrected(clock, from), end), end),
         .drift = 0 - clock.slope,
         .drift_error = std::max(clock.most_slope - clock.slope, clock.slope - clock.least_slope)});
    report.error = std::max(report.error, report.hosts.back().error);
  }
  return report;
}

void Clocks::Correct(ProcessIndex index, model::Process& process) const {
  if (ClockOf(index).knots.empty()) return;
  const auto correct = [&](TimeNs& time) { time = JobTime(index, time); };
  const auto correct_event = [&](model::Event& event) {
    const TimeNs begun = event.time - event.duration;
    const TimeNs end = event.time + event.duration;
    correct(event.time);
    if (event.layer == Layer::kApplication) {  // A region's end reaches back.
      if (event.duration > 0) event.duration = event.time - JobTime(index, begun);
      return;
    }
    // A poll run's duration is a sum of estimates, and leads to no instant.
    if (event.duration > 0 && event.time != 0 && !event.Has(kFlagPollRun)) {
      event.duration = JobTime(index, end) - event.time;
    }
  };
  for (TimeNs* time : {&process.loader_time, &process.start_time, &process.exit_time,
                       &process.dump.time, &process.dump.last_progress}) {
    correct(*time);
  }
  if (process.dump.death) correct(process.dump.death->time);
  if (process.abort) correct(process.abort->time);
  if (process.fault) correct(process.fault->time);
  if (process.termination) correct(process.termination->time);
  if (process.exception) correct(process.exception.Edit().time);
  std::ranges::for_each(process.events, correct_event);
  for (model::Thread& thread : process.threads) {
    correct(thread.left_time);
    correct(thread.poll_time);
    for (model::Window& window : thread.windows) correct(window.time);
    if (thread.call) correct_event(*thread.call);
    if (thread.receive) correct_event(*thread.receive);
    std::ranges::for_each(thread.polls, correct_event);
  }
  for (model::LabelTotal& total : process.label_totals) correct(total.open_since);
  for (model::Request& request : process.requests) correct(request.time);
  for (model::Comm& row : process.comms) {
    for (model::Collective& call : row.recent) correct(call.time);
  }
  for (model::Failure& failure : process.failures) {
    correct(failure.time);
    if (failure.call) correct_event(*failure.call);
  }
}

void Clocks::Correct(model::Job& job) const {
  for (ProcessIndex index = 0; index < job.processes.size(); ++index) {
    Correct(index, job.processes[index]);
    if (index < job.earlier.size() && job.earlier[index]) Correct(index, *job.earlier[index]);
  }
}

}  // namespace uctrace::analysis
