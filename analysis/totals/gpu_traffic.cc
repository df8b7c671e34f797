#include "analysis/totals/gpu_traffic.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "analysis/link/gpu_flows.h"
#include "analysis/totals/statistics.h"
#include "model/facts.h"
#include "model/gpu_facts.h"

namespace uctrace::analysis {
namespace {

using model::Process;

uint64_t Less(uint64_t from, uint64_t amount) { return from - std::min(from, amount); }

void CountOtherCalls(const Process& process, ProcessIndex index, std::vector<GpuCalls>& rows) {
  std::map<MemoryLocation, GpuCalls> totals;
  for (const model::GpuTraffic& row : process.gpu_traffic) {
    if (row.way != model::GpuTraffic::Way::kOther) continue;
    const MemoryLocation place = PlaceIn(process, row.memory, row.gpu);
    GpuCalls& total = totals.try_emplace(place, GpuCalls{index, place}).first->second;
    total.calls += row.messages;
    total.bytes += row.bytes;
  }
  for (const auto& [place, total] : totals) rows.push_back(total);
}

void CountTransfers(const model::Job& job, const Links& links, ProcessIndex index,
                    std::vector<GpuTransfer>& rows) {
  const Process& process = job.processes[index];
  using Name = std::string_view;
  std::map<std::tuple<std::optional<ProcessIndex>, Name, Name, Name, MemoryLocation>, GpuTransfer>
      totals;
  for (const model::Traffic& traffic : process.traffic) {
    if (traffic.memory == MemoryKind::kHost || traffic.count == 0) continue;
    const auto& interface = process.interfaces[process.uct_endpoints[traffic.endpoint].interface];
    GpuTransfer row = {
        .src = index,
        .dst = IsGpuCopy(interface.transport) ? index : links.UctPeer(index, traffic.endpoint),
        .transport = interface.transport,
        .device = interface.device,
        .op = WithoutUctPrefix(process.op(traffic.op).name),
        .place = PlaceIn(process, traffic.memory, traffic.gpu)};
    if (row.dst && row.transport == kCudaIpc)
      row.peer_place = OnlyDeviceOf(job.processes[*row.dst]);
    GpuTransfer& total =
        totals.try_emplace({row.dst, row.transport, row.device, row.op, row.place}, row)
            .first->second;
    total.count += traffic.count;
    total.bytes += traffic.bytes;
  }
  for (const auto& [key, total] : totals) rows.push_back(total);
}

bool IsBetweenGpus(const GpuFlow& flow) {
  return flow.dst && *flow.dst != flow.src && flow.from && flow.from->IsOnGpu() && flow.to &&
         flow.to->IsOnGpu();
}

// UCT's totals do not say which message an operation served, so they give bounds: a flow went
// directly for no more than transports carried between its two processes from or to a GPU, and
// through the host for no more than those two copied.
class Router {
 public:
  Router(const model::Job& job, const GpuTotals& totals) : job_(job), ends_(job.processes.size()) {
    for (const GpuCalls& calls : totals.other_calls) {
      ends_[calls.process].has_other_calls |= calls.place.IsOnGpu();
    }
    for (const GpuTransfer& transfer : totals.transfers) Add(transfer);
    for (const GpuFlow& flow : totals.flows) {
      const bool on_host = flow.from && !flow.from->IsOnGpu() && flow.to && !flow.to->IsOnGpu();
      if (flow.dst && !on_host) pairs_[{flow.src, *flow.dst}].wanted += flow.bytes;
    }
  }

  void Route(GpuFlow& flow) {
    if (!IsBetweenGpus(flow) || flow.bytes == 0 || !IsComplete(flow.src) ||
        !IsComplete(*flow.dst)) {
      return;
    }
    const Pair& pair = pairs_[{flow.src, *flow.dst}];
    const End& src = ends_[flow.src];
    const End& dst = ends_[*flow.dst];
    const uint64_t copied = src.copied + dst.copied;
    // The host may read and write managed memory without a copy.
    const bool needs_copies =
        flow.from->memory == MemoryKind::kDevice && flow.to->memory == MemoryKind::kDevice;
    flow.staged_bytes = std::min(Less(flow.bytes, pair.carried), copied);
    if (needs_copies) flow.direct_bytes = std::min(Less(flow.bytes, copied), pair.carried);
    if (needs_copies && !src.has_other_calls && !dst.has_other_calls) {
      const uint64_t own = Less(pair.over_ipc, Less(pair.wanted, flow.bytes));
      flow.direct_bytes = std::max(flow.direct_bytes, std::min(own, flow.bytes));
    }
    if (flow.direct_bytes == flow.bytes) {
      flow.route = GpuRoute::kDirect;
    } else if (flow.staged_bytes == flow.bytes) {
      flow.route = GpuRoute::kStaged;
    } else if (flow.direct_bytes != 0 && flow.staged_bytes != 0) {
      flow.route = GpuRoute::kMixed;
    }
  }

 private:
  struct End {
    uint64_t copied = 0;
    bool has_other_calls = false;  // Whose data UCT's totals hold as well.
    bool has_stranger = false;     // It moved GPU memory to a peer that is unknown.
  };
  struct Pair {
    uint64_t wanted = 0;  // By flows that may have an end on a GPU.
    uint64_t carried = 0;
    uint64_t over_ipc = 0;
  };

  void Add(const GpuTransfer& transfer) {
    if (!transfer.place.IsOnGpu()) return;
    if (IsGpuCopy(transfer.transport)) {
      ends_[transfer.src].copied += transfer.bytes;
    } else if (!transfer.dst) {
      ends_[transfer.src].has_stranger = true;
    } else {
      Pair& pair = transfer.op.starts_with("get") ? pairs_[{*transfer.dst, transfer.src}]
                                                  : pairs_[{transfer.src, *transfer.dst}];
      pair.carried += transfer.bytes;
      if (transfer.transport == kCudaIpc) pair.over_ipc += transfer.bytes;
    }
  }

  bool IsComplete(ProcessIndex index) const {
    const Process& process = job_.processes[index];
    return !ends_[index].has_stranger && SawAllMemory(process) &&
           process.Fact(fact::kUctLayer) == fact::kRecorded;
  }

  const model::Job& job_;
  std::vector<End> ends_;
  std::map<std::pair<ProcessIndex, ProcessIndex>, Pair> pairs_;
};

}  // namespace

MemoryLocation PlaceIn(const Process& process, MemoryKind memory, uint8_t gpu) {
  return {memory, memory == MemoryKind::kHost || gpu == 0 ? nullptr : &process.gpus[gpu]};
}

std::string_view Name(GpuRoute route) {
  constexpr std::string_view kNames[] = {"unknown", "direct", "staged", "mixed"};
  return kNames[static_cast<size_t>(route)];
}

bool IsGpuCopy(std::string_view transport) {
  return transport == "cuda_copy" || transport == "gdr_copy";
}

bool SawAllMemory(const Process& process) {
  return process.losses[Drop::kGpus] == 0 && process.Fact(fact::kNoCudaWarning).empty();
}

std::optional<MemoryLocation> OnlyDeviceOf(const Process& peer) {
  if (peer.gpus.size() != 2 || !SawAllMemory(peer)) return std::nullopt;
  return PlaceIn(peer, MemoryKind::kDevice, 1);
}

GpuTotals CountGpuTraffic(const model::Job& job, const Links& links) {
  GpuTotals totals{JoinFlows(job, links)};
  for (ProcessIndex index = 0; index < job.processes.size(); ++index) {
    CountOtherCalls(job.processes[index], index, totals.other_calls);
    CountTransfers(job, links, index, totals.transfers);
  }
  Router router(job, totals);
  for (GpuFlow& flow : totals.flows) router.Route(flow);
  return totals;
}

}  // namespace uctrace::analysis
