#include "proto/convert.h"
#include "model/text.h"

namespace uctrace::proto {
namespace {

void Fill(const model::ProcessSummary& process, Process& message) {
  message.set_job_key(process.job_key);
  message.set_job_name(process.job_name);
  message.set_run_id(process.run_id);
  message.set_host(process.host);
  message.set_start_time_ns(process.start_time);
  if (process.rank >= 0) message.set_rank(process.rank);
  message.set_world_size(process.world_size);
  message.set_spawn(process.spawn);
  message.set_program(process.program);
  message.set_mpi_phase(static_cast<Process::Phase>(process.mpi_phase));
  message.mutable_warnings()->Add(process.warnings.begin(), process.warnings.end());
  if (!process.call) return;
  Call& call = *message.mutable_call();
  call.set_name(process.call->name);
  call.set_state(static_cast<Call::State>(process.call->state));
  call.set_age_ns(process.call->age);
}

model::ProcessSummary SummaryOf(const Process& message) {
  model::ProcessSummary process{.job_key = message.job_key(),
                                .job_name = message.job_name(),
                                .run_id = message.run_id(),
                                .host = message.host(),
                                .start_time = message.start_time_ns(),
                                .rank = message.has_rank() ? message.rank() : -1,
                                .world_size = message.world_size(),
                                .spawn = message.spawn(),
                                .program = message.program(),
                                .mpi_phase = static_cast<MpiPhase>(message.mpi_phase()),
                                .warnings = {message.warnings().begin(), message.warnings().end()}};
  if (const Call& call = message.call(); message.has_call()) {
    process.call = {call.name(), static_cast<model::CallSummary::State>(call.state()),
                    call.age_ns()};
  }
  return process;
}

}  // namespace

Death FromModel(const model::Death& death) {
  Death message;
  if (death.exit_code) message.set_exit_code(*death.exit_code);
  if (death.signal) message.set_signal(*death.signal);
  message.set_time_ns(death.time);
  message.set_order(death.order);
  message.set_out_of_memory(death.out_of_memory);
  return message;
}

model::Death ToModel(const Death& death) {
  model::Death value;
  if (death.has_exit_code()) value.exit_code = death.exit_code();
  if (death.has_signal()) value.signal = death.signal();
  value.time = death.time_ns();
  value.order = death.order();
  value.out_of_memory = death.out_of_memory();
  return value;
}

Totals FromModel(const model::Counters& counters) {
  Totals totals;
  totals.set_monotonic_ns(counters.monotonic_ns);
  totals.set_calls(counters.calls);
  totals.set_fruitless_polls(counters.fruitless_polls);
  totals.set_messages(counters.messages);
  totals.set_bytes(counters.bytes);
  for (const model::TransportCounters& used : counters.transports) {
    Totals::Transport& transport = *totals.add_transports();
    transport.set_name(used.name);
    transport.set_device(used.device);
    transport.set_operations(used.operations);
    transport.set_bytes(used.bytes);
  }
  return totals;
}

model::Counters ToModel(const Totals& totals) {
  model::Counters counters{totals.monotonic_ns(), totals.calls(), totals.fruitless_polls(),
                           totals.messages(), totals.bytes()};
  for (const Totals::Transport& used : totals.transports()) {
    counters.transports.push_back({used.name(), used.device(), used.operations(), used.bytes()});
  }
  return counters;
}

Report FromModel(const model::Report& report) {
  Report message;
  message.set_pid(report.pid);
  message.set_uid(report.uid);
  message.set_segment(report.segment);
  if (report.readable) Fill(report.process, *message.mutable_process());
  if (report.death) *message.mutable_death() = FromModel(*report.death);
  message.set_directory(report.directory);
  message.set_work_path(report.work_path);
  message.set_error(report.error);
  message.mutable_warnings()->Add(report.warnings.begin(), report.warnings.end());
  message.set_stalled(report.stalled);
  message.set_omitted(report.omitted);
  message.set_verdict(report.verdict);
  message.set_told(report.told);
  if (report.totals) *message.mutable_totals() = FromModel(*report.totals);
  return message;
}

model::Report ToModel(const Report& report) {
  return {.pid = report.pid(),
          .uid = report.uid(),
          .segment = report.segment(),
          .readable = report.has_process(),
          .process = SummaryOf(report.process()),
          .death = report.has_death() ? std::optional(ToModel(report.death())) : std::nullopt,
          .directory = report.directory(),
          .work_path = report.work_path(),
          .error = report.error(),
          .warnings = {report.warnings().begin(), report.warnings().end()},
          .stalled = report.stalled(),
          .omitted = report.omitted(),
          .totals = report.has_totals() ? std::optional(ToModel(report.totals())) : std::nullopt,
          .verdict = model::Printable(report.verdict()),
          .told = report.told()};
}

void Add(const model::Reports& reports, RepeatedReports& to) {
  for (const model::Report& report : reports) to.Add(FromModel(report));
}

Reports FromModel(const model::Reports& reports) {
  Reports message;
  Add(reports, *message.mutable_reports());
  return message;
}

model::Reports ToModel(const RepeatedReports& reports) {
  model::Reports all;
  for (const Report& report : reports) all.push_back(ToModel(report));
  return all;
}

Result<model::Reports> ToModel(const Result<Reports>& reply) {
  if (!reply) return reply.error();
  return ToModel(reply->reports());
}

Info FromModel(const model::DaemonInfo& info) {
  Info message;
  message.set_version(info.version);
  message.set_pid(info.pid);
  message.set_work_path(info.work_path);
  message.set_is_private(info.is_private);
  return message;
}

DumpRequest FromModel(const model::DumpRequest& request) {
  DumpRequest message;
  message.set_scope(static_cast<Scope>(request.scope));
  if (request.job_key) message.set_job_key(*request.job_key);
  if (request.pid) message.set_pid(*request.pid);
  message.set_work_path(request.work_path);
  return message;
}

model::DumpRequest ToModel(const DumpRequest& request) {
  return {ToModel(request.scope()),
          request.has_job_key() ? std::optional(request.job_key()) : std::nullopt,
          request.has_pid() ? std::optional(request.pid()) : std::nullopt, request.work_path()};
}

}  // namespace uctrace::proto
