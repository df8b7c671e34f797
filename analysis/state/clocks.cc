#include "analysis/state/clocks.h"

#include <algorithm>
#include <cstdlib>
#include <unordered_map>

#include "model/facts.h"

namespace uctrace::analysis {
namespace {

// A process starts to record as it enters MPI_Init, unless it has used UCX before.
std::optional<model::TimeNs> EndOfInit(const model::Process& process) {
  if (process.mpi_phase < MpiPhase::kRunning) return std::nullopt;
  for (const model::Site& site : process.sites) {
    if (site.op == 0) continue;
    if (process.op(site.op).kind != OpKind::kInit) break;
    return process.start_time + site.time;
  }
  return std::nullopt;
}

}  // namespace

Clocks::Clocks(const model::Job& job) : offsets_(job.processes.size()) {
  std::unordered_map<std::string_view, model::TimeNs> hosts;
  for (const model::Process& process : job.processes) {
    if (const auto end = EndOfInit(process)) hosts.try_emplace(process.Fact(fact::kHost), *end);
  }
  if (hosts.size() < 2) return;
  std::vector<model::TimeNs> ends;
  ends.reserve(hosts.size());
  for (const auto& [host, end] : hosts) ends.push_back(end);
  const auto median = ends.begin() + std::ssize(ends) / 2;
  std::ranges::nth_element(ends, median);
  for (ProcessIndex index = 0; index < job.processes.size(); ++index) {
    const auto host = hosts.find(job.processes[index].Fact(fact::kHost));
    // Below the tolerance, the hosts' own clocks are the better guess.
    if (host != hosts.end() && std::abs(host->second - *median) > kTolerance) {
      offsets_[index] = host->second - *median;
    }
  }
}

}  // namespace uctrace::analysis
