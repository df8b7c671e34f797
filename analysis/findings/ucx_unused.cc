// The ranks have loaded UCX and talked to each other, but not through it.
#include <fmt/core.h>

#include <algorithm>

#include "analysis/findings/rules.h"
#include "analysis/findings/wording.h"
#include "model/facts.h"
#include "model/libraries.h"
#include "model/text.h"

namespace uctrace::analysis {
namespace {

using model::Process;

bool LoadedUcx(const Process& process) {
  return !process.Fact(fact::kUcxVersion).empty() ||
         std::ranges::any_of(process.modules,
                             [](const model::Module& module) { return model::IsUcp(module.path); });
}

bool MayHaveUsedUcx(const Process& process) {
  for (const char* layer : {fact::kUcpLayer, fact::kUctLayer}) {
    if (!process.Fact(layer).empty() && process.Fact(layer) != fact::kRecorded) return true;
  }
  if (process.losses[Drop::kThreads] > 0 || process.losses.malformed > 0) return true;
  const auto moves_data = [&](const model::Site& site) {
    const model::Op& op = process.op(site.op);
    return op.layer == Layer::kUcp && site.count > 0 && op.kind != OpKind::kEndpoint &&
           op.kind != OpKind::kEpoch && op.kind != OpKind::kProbe && op.kind != OpKind::kReceive;
  };
  // Where UCP has endpoints, transports also carry its own handshakes. Without any, their traffic
  // is that of an MPI which uses UCT directly.
  const auto carried = [](const model::Traffic& traffic) { return traffic.count > 0; };
  return std::ranges::any_of(process.sites, moves_data) ||
         (process.ucp_endpoints.size() <= 1 && std::ranges::any_of(process.traffic, carried));
}

// What has surely reached it from other ranks.
struct Arrivals {
  uint64_t messages = 0;
  uint64_t collectives = 0;
};

Arrivals ArrivalsAt(const Process& process) {
  Arrivals arrivals;
  for (const model::Channel& channel : process.channels) {
    if (channel.peer >= 0 && channel.peer != process.rank) arrivals.messages += channel.received;
  }
  for (const model::CollectiveSite& row : process.collective_sites) {
    const model::Comm* comm = model::FindComm(process, row.comm);
    if (comm == nullptr || comm->members.empty() || row.time == 0) continue;
    const bool alone = comm->members.size() == 1 && comm->members[0].count == 1;
    if (!alone && row.signature.bytes != 0) arrivals.collectives += row.count;
  }
  return arrivals;
}

}  // namespace

std::vector<Finding> FindUnusedUcx(const Situation& situation) {
  const model::Job& job = situation.job;
  const std::vector<ProcessIndex> ranks = MpiRanks(situation);
  // One rank without UCX traffic is no news: its partners may all be on its own host.
  if (std::ranges::any_of(ranks,
                          [&](auto index) { return MayHaveUsedUcx(job.processes[index]); })) {
    return {};
  }
  Finding finding = {.kind = FindingKind::kUcxUnused};
  bool talked = false;
  for (const ProcessIndex index : ranks) {
    const Process& process = job.processes[index];
    if (!LoadedUcx(process) || model::RunsOverLibfabric(process)) continue;
    const Arrivals arrivals = ArrivalsAt(process);
    talked |= arrivals.messages > 0 || arrivals.collectives > 0;
    finding.culprits.push_back(index);
    finding.evidence.push_back(
        {.process = index,
         .detail =
             fmt::format("received {}, made {}", model::CountText(arrivals.messages, "message"),
                         model::CountText(arrivals.collectives, "collective")),
         .note = "sent nothing through UCX"});
  }
  if (!talked) return {};
  finding.summary = fmt::format("{} loaded UCX, but MPI sent all their traffic another way.",
                                Who(job, finding.culprits));
  finding.advice = job.processes[finding.culprits[0]].Fact(fact::kMpiAbi) == "openmpi"
                       ? "To use UCX, run with --mca pml ucx. On a host without an RDMA adapter, "
                         "add --mca pml_ucx_tls any --mca pml_ucx_devices any."
                       : "Within a host, MPICH may use its own shared memory; MPIR_CVAR_NOLOCAL=1 "
                         "turns that off. Else check that its device is ch4:ucx (mpichversion).";
  return Only(std::move(finding));
}

}  // namespace uctrace::analysis
