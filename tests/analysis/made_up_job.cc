#include "tests/analysis/made_up_job.h"

#include <csignal>
#include <stdexcept>

#include "model/facts.h"
#include "tests/support/segment_builder.h"

namespace uctrace::test {
namespace {

uint32_t Open(model::Process& process, const std::string& transport, const std::string& device) {
  for (uint32_t id = 1; id < process.interfaces.size(); ++id) {
    const model::Interface& open = process.interfaces[id];
    if (open.transport == transport && open.device == device) return id;
  }
  const uint64_t address = uint64_t{1000} * process.dump.pid + process.interfaces.size();
  process.interfaces.push_back({transport, device, transport, address});
  return process.interfaces.size() - 1;
}

}  // namespace

model::Job FinishedJob(int32_t ranks, model::DurationNs length) {
  SegmentBuilder builder(0, ranks);
  builder.AddWorld();
  builder.AddThread({.left_time = static_cast<uint64_t>(length)});
  model::Process process =
      builder.Decode({.kind = model::DumpKind::kExit,
                      .reason = model::DumpReason::kEnded,
                      .time = kJobStart + length,
                      .death = model::Death{.exit_code = 0, .time = kJobStart + length}});
  process.mpi_phase = MpiPhase::kFinalized;
  process.facts[fact::kBootId] = "boot";
  model::Job job = {.id = "4711.0", .world_size = ranks};
  for (int32_t rank = 0; rank < ranks; ++rank) {
    process.rank = rank;
    process.dump.pid = process.own_pid = 1000 + rank;
    job.processes.push_back(process);
  }
  return job;
}

void Kill(model::Process& process) {
  process.mpi_phase = MpiPhase::kRunning;
  process.dump.kind = model::DumpKind::kStackcore;
  process.dump.death = {.signal = SIGKILL, .time = process.dump.time};
}

model::OpId OpNamed(std::string_view name) { return SegmentBuilder::Op(name); }

model::SiteId AddSite(model::Process& process, std::string_view op, uint32_t line, uint64_t count,
                      model::DurationNs time) {
  const model::Frame frame = {.pc = process.modules.at(0).start + 16 * line,
                              .module = 0,
                              .locations = {{"main", "app.c", line}}};
  process.sites.push_back({OpNamed(op), 1, frame, count, 0, 0, time});
  return process.sites.size() - 1;
}

uint32_t Connect(model::Process& from, model::Process& to, const std::string& transport,
                 const std::string& device) {
  const uint32_t remote = Open(to, transport, device);
  const uint64_t address = to.interfaces[remote].address;
  from.uct_endpoints.push_back(
      {.interface = Open(from, transport, device), .remote_address = address});
  return from.uct_endpoints.size() - 1;
}

analysis::Finding Apply(Rule rule, const model::Job& job) {
  const std::vector<analysis::Finding> findings = rule(analysis::Situation(job));
  if (findings.empty()) return {};
  if (findings.size() > 1 || findings[0].culprits.empty() || findings[0].evidence.empty()) {
    throw std::runtime_error("not one finding with culprits and evidence");
  }
  return findings[0];
}

}  // namespace uctrace::test
