#include "cli/views/gpus.h"

#include <algorithm>
#include <functional>
#include <map>

#include "analysis/names.h"
#include "cli/views/caveat_report.h"
#include "cli/views/stats_parts.h"
#include "model/facts.h"
#include "model/gpu_match.h"
#include "model/gpu_text.h"
#include "model/text.h"

namespace uctrace::cli {
namespace {

using analysis::GpuCalls;
using analysis::GpuFlow;
using analysis::GpuTransfer;
using analysis::MemoryLocation;
using analysis::ProcessIndex;
using analysis::RankOrPlace;
using model::SizeText;
using std::to_string;

// "device GPU-8f6e01aa". The table of GPUs has the rest.
std::string PlaceCell(const std::optional<MemoryLocation>& place) {
  if (!place) return "?";
  const std::string memory(model::Name(place->memory));
  return place->gpu == nullptr ? memory : memory + " " + model::ShortUuid(*place->gpu);
}

std::string RouteCell(const GpuFlow& flow) {
  if (flow.route == analysis::GpuRoute::kDirect) return "direct";
  if (flow.route == analysis::GpuRoute::kStaged) return "through the host";
  std::string text;
  if (flow.direct_bytes != 0) text = SizeText(flow.direct_bytes) + " direct";
  if (flow.staged_bytes != 0) {
    text += (text.empty() ? "" : ", ") + SizeText(flow.staged_bytes) + " through the host";
  }
  const bool whole = flow.direct_bytes + flow.staged_bytes == flow.bytes;
  return text.empty() || whole ? text : "at least " + text;
}

template <typename Row>
std::vector<Row> InOrder(std::vector<Row> rows, bool all) {
  if (!all) std::ranges::stable_sort(rows, std::greater(), &Row::bytes);
  return rows;
}

void PrintGpus(const model::Job& job, const std::vector<ProcessIndex>& users, bool all,
               Output& out) {
  struct Use {
    const model::Gpu* gpu;
    std::vector<ProcessIndex> processes;
  };
  std::vector<Use> uses;
  std::map<std::string_view, size_t> places;  // By UUID.
  for (const ProcessIndex index : users) {
    for (const model::Gpu& gpu : model::UsedGpus(job.processes[index])) {
      const auto [place, fresh] = places.try_emplace(gpu.uuid, uses.size());
      if (fresh) uses.push_back({&gpu});
      uses[place->second].processes.push_back(index);
    }
  }
  PrintSection("GPUs", uses, {{"GPU"}, {"HOST"}, {"PCI"}, {"NAME"}, {"USED BY"}}, all, out,
               [&](const Use& use) -> Table::Row {
                 const model::Process& first = job.processes[use.processes[0]];
                 return {use.gpu->uuid, std::string(first.Fact(fact::kHost)), use.gpu->pci,
                         use.gpu->name, analysis::ShortGroupName(job, use.processes)};
               });
}

void WriteFlow(const model::Job& job, const GpuFlow& flow, JsonWriter& json) {
  WriteEnd("src", job.processes[flow.src], json);
  json.Member("dst", RankOrNull(flow.dst_rank));
  WritePlace("src_", flow.from, json);
  WritePlace("dst_", flow.to, json);
  json.Member("messages", flow.messages);
  json.Member("bytes", flow.bytes);
  json.Member("route", Name(flow.route));
  json.Member("direct_bytes", flow.direct_bytes);
  json.Member("staged_bytes", flow.staged_bytes);
}

void WriteTransfer(const model::Job& job, const GpuTransfer& transfer, JsonWriter& json) {
  WriteEnd("src", job.processes[transfer.src], json);
  if (transfer.dst) {
    WriteEnd("dst", job.processes[*transfer.dst], json);
  } else {
    json.Member("dst", nullptr);
  }
  json.Member("transport", transfer.transport);
  json.Member("device", transfer.device);
  json.Member("op", transfer.op);
  WritePlace("src_", transfer.place, json);
  WritePlace("dst_", transfer.peer_place, json);
  json.Member("count", transfer.count);
  json.Member("bytes", transfer.bytes);
}

}  // namespace

void WritePlace(const std::string& prefix, const std::optional<MemoryLocation>& place,
                JsonWriter& json) {
  if (!place) return json.Member(prefix + "memory", nullptr);
  json.Member(prefix + "memory", model::Name(place->memory));
  if (place->gpu == nullptr) return;
  json.Member(prefix + "gpu_uuid", place->gpu->uuid);
  json.Member(prefix + "gpu_pci", place->gpu->pci);
}

GpuStatistics::GpuStatistics(const model::Job& job, const analysis::Links& links,
                             const std::vector<ProcessIndex>& chosen)
    : totals(analysis::CountGpuTraffic(job, links)) {
  std::vector<bool> wanted(job.processes.size());
  for (const ProcessIndex index : chosen) {
    wanted[index] = true;
    if (!model::UsedGpus(job.processes[index]).empty()) users.push_back(index);
  }
  std::erase_if(totals.flows, [&](const GpuFlow& row) { return !wanted[row.src]; });
  std::erase_if(totals.other_calls, [&](const GpuCalls& row) { return !wanted[row.process]; });
  std::erase_if(totals.transfers, [&](const GpuTransfer& row) { return !wanted[row.src]; });
}

void PrintGpuStatistics(const model::Job& job, const GpuStatistics& statistics, bool all,
                        Output& out) {
  const analysis::GpuTotals& totals = statistics.totals;
  PrintGpus(job, statistics.users, all, out);
  PrintSection("Point-to-point messages by memory", InOrder(totals.flows, all),
               {{"FROM", kRight},
                {"MEMORY"},
                {"TO", kRight},
                {"MEMORY"},
                {"MESSAGES", kRight},
                {"BYTES", kRight},
                {"ROUTE"}},
               all, out, [&](const GpuFlow& flow) -> Table::Row {
                 return {RankOrPlace(job.processes[flow.src]),
                         PlaceCell(flow.from),
                         flow.dst_rank >= 0 ? to_string(flow.dst_rank) : "?",
                         PlaceCell(flow.to),
                         to_string(flow.messages),
                         SizeText(flow.bytes),
                         RouteCell(flow)};
               });
  PrintSection("Collective, one-sided and other calls on CUDA memory",
               InOrder(totals.other_calls, all),
               {{"RANK", kRight}, {"MEMORY"}, {"CALLS", kRight}, {"BYTES", kRight}}, all, out,
               [&](const GpuCalls& row) -> Table::Row {
                 return {RankOrPlace(job.processes[row.process]), PlaceCell(row.place),
                         to_string(row.calls), SizeText(row.bytes)};
               });
  PrintSection("Transports (UCT) on CUDA memory", InOrder(totals.transfers, all),
               {{"TRANSPORT"},
                {"OPERATION"},
                {"ISSUED BY", kRight},
                {"MEMORY"},
                {"PEER", kRight},
                {"PEER'S MEMORY"},
                {"COUNT", kRight},
                {"BYTES", kRight}},
               all, out, [&](const GpuTransfer& row) -> Table::Row {
                 const std::string peer = row.dst ? RankOrPlace(job.processes[*row.dst]) : "?";
                 return {std::string(row.transport),
                         std::string(row.op),
                         RankOrPlace(job.processes[row.src]),
                         PlaceCell(row.place),
                         analysis::IsGpuCopy(row.transport) ? "" : peer,
                         row.transport == analysis::kCudaIpc ? PlaceCell(row.peer_place) : "",
                         to_string(row.count),
                         SizeText(row.bytes)};
               });
}

void WriteGpuStatistics(const model::Job& job, const GpuStatistics& statistics, JsonWriter& json) {
  const analysis::GpuTotals& totals = statistics.totals;
  json.Key("gpus").Array([&] {
    for (const ProcessIndex index : statistics.users) {
      for (const model::Gpu& gpu : model::UsedGpus(job.processes[index])) {
        json.Object([&] {
          WriteProcess(job.processes[index], json);
          json.Member("uuid", gpu.uuid);
          json.Member("pci", gpu.pci);
          json.Member("name", gpu.name);
          json.Member("ordinal", gpu.ordinal);
        });
      }
    }
  });
  json.Key("gpu_pairs").Objects(totals.flows, [&](auto& flow) { WriteFlow(job, flow, json); });
  json.Key("gpu_calls").Objects(totals.other_calls, [&](const GpuCalls& row) {
    WriteEnd("rank", job.processes[row.process], json);
    WritePlace("", row.place, json);
    json.Member("count", row.calls);
    json.Member("bytes", row.bytes);
  });
  json.Key("gpu_transports").Objects(totals.transfers, [&](const GpuTransfer& transfer) {
    WriteTransfer(job, transfer, json);
  });
}

}  // namespace uctrace::cli
