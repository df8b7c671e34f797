#include "daemon/dump/describe.h"

#include <algorithm>
#include <optional>
#include <tuple>

#include "config/variables.h"
#include "daemon/watch/death_watch.h"
#include "daemon/watch/probe.h"
#include "model/facts.h"
#include "model/text.h"

namespace uctrace::daemon {
namespace {

// After so long without a poll, a thread has left its polling loop.
constexpr model::DurationNs kLongestPollGap = 2'000'000'000;
constexpr size_t kLongestText = 1024;
constexpr size_t kMostWarnings = 16;

std::string Cut(std::string_view text) { return std::string(text.substr(0, kLongestText)); }

std::optional<model::CallSummary> CallOf(const model::Process& process, const model::Thread& thread,
                                         model::TimeNs now) {
  if (thread.ended || thread.helper || (!thread.call && thread.polls.empty())) return std::nullopt;
  const auto call = [&](const model::Event& event, model::CallSummary::State state,
                        model::TimeNs since) {
    return model::CallSummary{process.op(event.op).name, state,
                              std::max<model::DurationNs>(now - since, 0)};
  };
  if (thread.polls.empty()) {
    return thread.inside
               ? call(*thread.call, model::CallSummary::State::kInside, thread.call->time)
               : call(*thread.call, model::CallSummary::State::kReturned, thread.left_time);
  }
  const model::Event& poll = thread.polls.front();
  return now - thread.poll_time < kLongestPollGap
             ? call(poll, model::CallSummary::State::kPolling, poll.time)
             : call(poll, model::CallSummary::State::kReturned, thread.poll_time);
}

// The longest wait, or else the latest return.
auto Interest(const model::CallSummary& call) {
  const bool waits = call.state != model::CallSummary::State::kReturned;
  return std::tuple(waits, waits ? call.age : -call.age);
}

void AddWarnings(const model::Process& process, std::vector<std::string>& warnings) {
  const auto warn = [&](std::string_view text) {
    if (warnings.size() < kMostWarnings) warnings.push_back(Cut(text));
  };
  std::ranges::for_each(model::LayerGaps(process), warn);
  for (const auto& [key, text] : process.facts) {
    if (key.starts_with(fact::kWarningPrefix)) warn(text);
  }
  std::ranges::for_each(config::SettingsOf(process, {}).warnings, warn);
}

}  // namespace

model::ProcessSummary Describe(const model::Process& process, model::TimeNs now) {
  model::ProcessSummary summary{.job_key = Cut(process.Fact(fact::kJobKey)),
                                .job_name = Cut(process.Fact(fact::kJobName)),
                                .run_id = Cut(config::VariableOf(process, config::kRunIdVariable)),
                                .host = Cut(process.Fact(fact::kHost)),
                                .start_time = process.start_time,
                                .rank = process.rank,
                                .world_size = process.world_size,
                                .spawn = model::SpawnOf(process),
                                .program = Cut(model::ProgramOf(process)),
                                .mpi_phase = process.mpi_phase};
  for (const model::Thread& thread : process.threads) {
    const std::optional<model::CallSummary> call = CallOf(process, thread, now);
    if (call && (!summary.call || Interest(*call) > Interest(*summary.call))) summary.call = call;
  }
  AddWarnings(process, summary.warnings);
  return summary;
}

model::DaemonInfo InfoFor(uint32_t uid, const Config& config) {
  return {UCTRACE_VERSION, getpid(), config.WorkPathOf(uid), config.is_private};
}

model::Report ReadReport(const Segment& segment, const Config& config) {
  model::Report report{segment.pid, segment.owner.uid, segment.name};
  const Result<model::Process> process = ReadOutline(segment.fd.get());
  if (!process) {
    report.error = process.error().message;
    return report;
  }
  if (segment.pid == 0) report.pid = process->own_pid;
  report.work_path = config::WorkPathOf(*process).value_or(config.WorkPathOf(report.uid));
  report.readable = true;
  report.process = Describe(*process, RealTime());
  return report;
}

}  // namespace uctrace::daemon
