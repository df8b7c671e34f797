#include "daemon/dump/describe.h"

#include <algorithm>
#include <optional>
#include <tuple>

#include "daemon/watch/death_watch.h"
#include "daemon/watch/probe.h"
#include "model/facts.h"
#include "model/text.h"
#include "recorder/settings.h"

namespace uctrace::daemon {
namespace {

// After so long without a poll, a thread has left its polling loop.
constexpr model::DurationNs kLongestPollGap = 2'000'000'000;
constexpr size_t kLongestText = 1024;
constexpr int kMostWarnings = 16;

std::string Cut(std::string_view text) { return std::string(text.substr(0, kLongestText)); }

std::optional<proto::Call> CallOf(const model::Process& process, const model::Thread& thread,
                                  model::TimeNs now) {
  if (thread.ended || thread.helper || (!thread.call && thread.polls.empty())) return std::nullopt;
  const auto call = [&](const model::Event& event, proto::Call::State state, model::TimeNs since) {
    proto::Call result;
    result.set_name(process.op(event.op).name);
    result.set_state(state);
    result.set_age_ns(std::max<model::DurationNs>(now - since, 0));
    return result;
  };
  if (thread.polls.empty()) {
    return thread.inside ? call(*thread.call, proto::Call::INSIDE, thread.call->time)
                         : call(*thread.call, proto::Call::RETURNED, thread.left_time);
  }
  const model::Event& poll = thread.polls.front();
  return now - thread.poll_time < kLongestPollGap
             ? call(poll, proto::Call::POLLING, poll.time)
             : call(poll, proto::Call::RETURNED, thread.poll_time);
}

// The longest wait, or else the latest return.
auto Interest(const proto::Call& call) {
  const bool waits = call.state() != proto::Call::RETURNED;
  return std::tuple(waits, waits ? call.age_ns() : -call.age_ns());
}

void AddWarnings(const model::Process& process, proto::Process& message) {
  const auto warn = [&](std::string_view text) {
    if (message.warnings_size() < kMostWarnings) message.add_warnings(Cut(text));
  };
  std::ranges::for_each(model::LayerGaps(process), warn);
  for (const auto& [key, text] : process.facts) {
    if (key.starts_with(fact::kWarningPrefix)) warn(text);
  }
  std::ranges::for_each(recorder::SettingsOf(process, {}).warnings, warn);
}

}  // namespace

proto::Process Describe(const model::Process& process, model::TimeNs now) {
  proto::Process message;
  message.set_job_key(Cut(process.Fact(fact::kJobKey)));
  message.set_job_name(Cut(process.Fact(fact::kJobName)));
  message.set_run_id(Cut(recorder::VariableOf(process, recorder::kRunIdVariable)));
  message.set_host(Cut(process.Fact(fact::kHost)));
  message.set_start_time_ns(process.start_time);
  if (process.rank >= 0) message.set_rank(process.rank);
  message.set_world_size(process.world_size);
  message.set_spawn(model::SpawnOf(process));
  message.set_program(Cut(model::ProgramOf(process)));
  message.set_mpi_phase(static_cast<proto::Process::Phase>(process.mpi_phase));
  for (const model::Thread& thread : process.threads) {
    const std::optional<proto::Call> call = CallOf(process, thread, now);
    if (call && (!message.has_call() || Interest(*call) > Interest(message.call()))) {
      *message.mutable_call() = *call;
    }
  }
  AddWarnings(process, message);
  return message;
}

proto::Info InfoFor(uint32_t uid, const Config& config) {
  proto::Info info;
  info.set_version(UCTRACE_VERSION);
  info.set_pid(getpid());
  info.set_work_path(config.WorkPathOf(uid));
  info.set_is_private(config.is_private);
  return info;
}

proto::Report ReadReport(const Segment& segment, const Config& config) {
  proto::Report report;
  report.set_pid(segment.pid);
  report.set_uid(segment.owner.uid);
  report.set_segment(segment.name);
  const Result<model::Process> process = ReadOutline(segment.fd.get());
  if (!process) {
    report.set_error(process.error().message);
    return report;
  }
  if (segment.pid == 0) report.set_pid(process->own_pid);
  report.set_work_path(recorder::WorkPathOf(*process).value_or(config.WorkPathOf(report.uid())));
  *report.mutable_process() = Describe(*process, RealTime());
  return report;
}

}  // namespace uctrace::daemon
