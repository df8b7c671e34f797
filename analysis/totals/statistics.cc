#include "analysis/totals/statistics.h"

#include <algorithm>
#include <functional>
#include <iterator>
#include <map>
#include <ranges>
#include <tuple>

#include "analysis/totals/time_use.h"

namespace uctrace::analysis {
namespace {

template <typename Map, typename Row>
void AppendValues(Map& map, std::vector<Row>& rows) {
  for (auto& [key, row] : map) rows.push_back(std::move(row));
}

// Takes a Site or a CallTotal. Times are added unsigned, as a damaged dump may make them overflow.
template <typename Part>
void AddCalls(const Part& part, CallTotal& sum) {
  sum.count += part.count;
  sum.fruitless += part.fruitless;
  sum.bytes += part.bytes;
  sum.time = static_cast<int64_t>(static_cast<uint64_t>(sum.time) + part.time);
}

// Takes a Traffic or a TransportTotal.
template <typename Part>
void AddTraffic(const Part& part, TransportTotal& sum) {
  sum.count += part.count;
  sum.bytes += part.bytes;
  sum.retries += part.retries;
  sum.errors += part.errors;
}

void CountCalls(const model::Process& process, ProcessIndex index, Statistics& statistics) {
  std::map<std::pair<Layer, std::string_view>, std::pair<const model::Op*, CallTotal>> totals;
  for (const model::Site& site : process.sites) {
    if (site.count == 0) continue;
    const model::Op& op = process.op(site.op);
    const auto entry = totals.try_emplace({op.layer, op.name}, &op, CallTotal{index, op.name});
    AddCalls(site, entry.first->second.second);
  }
  for (const auto& [op, total] : totals | std::views::values) {
    if (op->layer == Layer::kMpi) statistics.mpi_calls.push_back(total);
    if (op->layer == Layer::kUcp) statistics.ucp_calls.push_back(total);
    if (model::IsOtherLayer(op->layer)) statistics.other_calls[op->other_layer].push_back(total);
  }
}

// TimeUse ends at the last call. Here the rest counts too, or a hung rank would seem not to wait.
WaitTotal CountWaits(const model::Process& process, ProcessIndex index) {
  const TimeUse use = TimeUseOf(process);
  WaitTotal total = {index, use.run, use.run - use.work};
  const model::Thread* thread = use.state;
  if (process.mpi_phase != MpiPhase::kRunning || thread == nullptr) return total;
  if (thread->inside && thread->call && thread->polls.empty()) {
    const auto open = static_cast<double>(thread->call->duration);
    total.run += open;
    if (process.op(thread->call->op).kind != OpKind::kFileIo) total.waited += open;
  } else {
    const model::TimeNs end = process.dump.death ? process.dump.death->time : process.dump.time;
    const model::TimeNs last = std::max(LastCallTime(*thread), thread->poll_time);
    total.run += std::max(0.0, static_cast<double>(end) - static_cast<double>(last));
  }
  return total;
}

void CountPairs(const model::Process& process, ProcessIndex index, std::vector<PairTotal>& rows) {
  std::map<int32_t, PairTotal> totals;
  for (const model::Channel& channel : process.channels) {
    if (channel.sends == 0) continue;
    PairTotal& total =
        totals.try_emplace(channel.peer, PairTotal{index, channel.peer}).first->second;
    total.messages += channel.sends;
    total.bytes += channel.sent_bytes;
  }
  AppendValues(totals, rows);
}

}  // namespace

std::string_view WithoutUctPrefix(std::string_view name) {
  for (const std::string_view prefix : {"uct_ep_", "uct_"}) {
    if (name.starts_with(prefix)) return name.substr(prefix.size());
  }
  return name;
}

std::vector<TransportTotal> CountTransports(const model::Job& job, const Links& links,
                                            ProcessIndex index) {
  const model::Process& process = job.processes[index];
  using Name = std::string_view;
  std::map<std::tuple<std::optional<ProcessIndex>, Name, Name, Name>, TransportTotal> totals;
  for (const model::Traffic& traffic : process.traffic) {
    if (traffic.count == 0 && traffic.retries == 0 && traffic.errors == 0) continue;
    const auto& interface = process.interfaces[process.uct_endpoints[traffic.endpoint].interface];
    const TransportTotal row = {.src = index,
                                .dst = links.UctPeer(index, traffic.endpoint),
                                .transport = interface.transport,
                                .device = interface.device,
                                .domain = interface.domain,
                                .op = WithoutUctPrefix(process.op(traffic.op).name)};
    AddTraffic(traffic,
               totals.try_emplace({row.dst, row.transport, row.device, row.op}, row).first->second);
  }
  std::vector<TransportTotal> rows;
  AppendValues(totals, rows);
  return rows;
}

Statistics CountTotals(const model::Job& job, const Links& links,
                       const std::vector<ProcessIndex>& processes) {
  Statistics statistics{.processes = processes};
  for (const ProcessIndex index : processes) {
    const model::Process& process = job.processes[index];
    if (const WaitTotal wait = CountWaits(process, index); IsMpiRank(process) && wait.run > 0) {
      statistics.waits.push_back(wait);
    }
    CountCalls(process, index, statistics);
    CountPairs(process, index, statistics.pairs);
    std::ranges::copy(CountTransports(job, links, index),
                      std::back_inserter(statistics.transports));
  }
  return statistics;
}

std::vector<CallSummary> SummarizeCalls(const std::vector<CallTotal>& calls) {
  std::map<std::string_view, CallSummary> by_name;
  for (const CallTotal& call : calls) {
    CallSummary& summary = by_name[call.name];
    if (summary.processes.empty() || call.time > summary.longest) {
      summary.sum.process = call.process;
      summary.longest = call.time;
    }
    summary.sum.name = call.name;
    AddCalls(call, summary.sum);
    summary.processes.push_back(call.process);
  }
  std::vector<CallSummary> summaries;
  AppendValues(by_name, summaries);
  std::ranges::stable_sort(summaries, std::greater(), [](const CallSummary& summary) {
    return std::pair(summary.sum.time, summary.sum.count);
  });
  return summaries;
}

std::vector<TransportSummary> SummarizeTransports(const std::vector<TransportTotal>& transports) {
  using Name = std::string_view;
  std::map<std::tuple<Name, Name, Name>, TransportSummary> by_kind;
  for (const TransportTotal& row : transports) {
    const auto [entry, fresh] =
        by_kind.try_emplace({row.transport, row.device, row.op}, TransportSummary{row, {row.src}});
    if (fresh) continue;
    TransportSummary& summary = entry->second;
    AddTraffic(row, summary.sum);
    if (summary.processes.back() != row.src) summary.processes.push_back(row.src);
  }
  std::vector<TransportSummary> summaries;
  AppendValues(by_kind, summaries);
  std::ranges::stable_sort(summaries, std::greater(),
                           [](const TransportSummary& summary) { return summary.sum.bytes; });
  return summaries;
}

}  // namespace uctrace::analysis
