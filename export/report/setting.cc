#include "export/report/setting.h"

#include <algorithm>
#include <map>

#include "analysis/caveats.h"
#include "model/facts.h"

namespace uctrace::exports::report {
namespace {

using analysis::ProcessIndex;

constexpr size_t kMostMissingRanks = 1 << 14;  // That get a lane.

}  // namespace

Setting::Setting(const model::Job& of_job)
    : job(of_job),
      links(job),
      span(analysis::SpanOf(job)),
      gpu(analysis::CountGpuTraffic(job, links)) {
  for (const model::RankRange& range : analysis::MissingRanks(job)) {
    for (uint32_t i = 0; i < range.count && missing_ranks_.size() < kMostMissingRanks; ++i) {
      missing_ranks_.push_back(range.first + static_cast<int32_t>(i));
    }
  }
  std::map<std::string_view, size_t> hosts;
  for (const model::Process& process : job.processes) {
    host_of_.push_back(hosts.try_emplace(process.Fact(fact::kHost), hosts.size()).first->second);
  }
  if (hosts.size() < 2) return;
  for (const model::Process& process : job.processes) {
    auto& own = interfaces_.emplace_back();
    for (const model::Interface& interface : process.interfaces) {
      if (interface.address != 0) own[interface.address] = &interface;
    }
    for (const model::UctEndpoint& endpoint : process.uct_endpoints) {
      if (endpoint.address != 0) own[endpoint.address] = &process.interfaces[endpoint.interface];
    }
  }
}

int64_t Setting::Relative(model::TimeNs time) const {
  int64_t since = 0;
  if (__builtin_sub_overflow(time, span.start, &since)) return time < 0 ? 0 : kLargest;
  return std::clamp<int64_t>(since, 0, kLargest);
}

Actor Setting::ActorOfRank(int32_t rank) const {
  if (const auto process = links.ProcessOfRank(rank)) return static_cast<Actor>(*process);
  const auto found = std::ranges::lower_bound(missing_ranks_, rank);
  if (found == missing_ranks_.end() || *found != rank) return kNobody;
  return static_cast<Actor>(job.processes.size() + (found - missing_ranks_.begin()));
}

Series Setting::OfOperation(ProcessIndex index, uint32_t endpoint, model::OpId op,
                            const analysis::MemoryLocation& place, SeriesTable& table) const {
  const model::Process& process = job.processes[index];
  const model::UctEndpoint& row = process.uct_endpoints[endpoint];
  const model::Interface& interface = process.interfaces[row.interface];
  Series series = {.kind = Kind::kUct,
                   .op = op,
                   .route = table.Extend(0, {&interface, &process.op(op)}),
                   .place = place};
  if (process.op(op).kind == OpKind::kGet) series.flags |= kFetches;
  const bool copies = analysis::IsGpuCopy(interface.transport);
  const std::optional<ProcessIndex> peer = copies ? index : links.UctPeer(index, endpoint);
  if (!peer) return series;
  series.peer = static_cast<Actor>(*peer);
  if (host_of_[*peer] != host_of_[index]) {
    const auto far = interfaces_[*peer].find(row.remote_address);
    if (far != interfaces_[*peer].end()) series.far_interface = far->second;
  }
  if (interface.transport == "cuda_ipc") {
    const std::optional<analysis::MemoryLocation> far =
        analysis::OnlyDeviceOf(job.processes[*peer]);
    series.far = far.value_or(analysis::MemoryLocation{});
    if (far) series.flags |= kFarKnown;
  } else if (copies) {
    // Its local buffer is the host's, and the GPU's is addressed as the remote one.
    series.far = std::exchange(series.place, {});
    series.flags |= kFarKnown;
  } else if (process.op(op).kind == OpKind::kActiveMessage ||
             job.processes[*peer].gpus.size() < 2) {
    // An active message arrives in the transport's own buffers, which are the host's.
    series.flags |= kFarKnown;
  }
  return series;
}

std::span<const analysis::GpuFlow> Setting::Flows(ProcessIndex src, int32_t dst_rank) const {
  const auto flows = std::ranges::equal_range(
      gpu.flows, std::pair(src, dst_rank), {},
      [](const analysis::GpuFlow& flow) { return std::pair(flow.src, flow.dst_rank); });
  return {flows.begin(), flows.end()};
}

void Setting::ResolveFarEnd(ProcessIndex src, int32_t dst_rank, Series& series) const {
  const auto flows = Flows(src, dst_rank);
  const analysis::GpuFlow* only = nullptr;
  for (const analysis::GpuFlow& flow : flows) {
    if (flow.from && *flow.from != series.place) continue;
    if (only != nullptr || !flow.to) return;
    only = &flow;
  }
  if (only == nullptr && !flows.empty()) return;
  series.flags |= kFarKnown;
  if (only == nullptr) return;  // Neither rank has passed CUDA memory between them.
  series.far = *only->to;
  series.gpu_route = only->route;
}

}  // namespace uctrace::exports::report
