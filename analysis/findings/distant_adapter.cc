// Traffic through an adapter on another NUMA node than the GPU or the rank that it came from.
#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "analysis/findings/rules.h"
#include "analysis/findings/wording.h"
#include "analysis/totals/cpus.h"
#include "analysis/totals/gpu_traffic.h"
#include "analysis/totals/gpus.h"
#include "model/facts.h"
#include "model/text.h"

namespace uctrace::analysis {
namespace {

using model::Adapter;
using model::Process;
using Nodes = std::vector<int32_t>;

constexpr uint64_t kLeastDistantBytes = 16 << 20;

// What a rank moved through one adapter, from host memory or from one GPU.
struct AdapterLoad {
  ProcessIndex process = 0;
  const Adapter* adapter = nullptr;
  const model::GpuState* gpu = nullptr;
  std::string_view transport;
  uint64_t bytes = 0;
  Nodes home;  // Of the GPU, or of the rank's CPUs.
  std::string advice;
};

bool Has(const Nodes& nodes, int32_t node) { return std::ranges::count(nodes, node) > 0; }

Nodes NodesOfRank(const Process& process) {
  const Cpus own = ParseCpus(process.Fact(fact::kCpus));
  Nodes nodes;
  for (const model::NumaNode& node : process.dump.hardware.numa_nodes) {
    const Cpus cpus = ParseCpus(node.cpus);
    const auto is_here = [&](int32_t cpu) { return std::ranges::binary_search(cpus, cpu); };
    if (std::ranges::any_of(own, is_here)) nodes.push_back(node.id);
  }
  return nodes;
}

// Null unless its place is known.
const Adapter* AdapterOf(const Process& process, const model::Interface& interface) {
  const std::vector<Adapter>& adapters = process.dump.hardware.adapters;
  const std::string name = interface.device.substr(0, interface.device.find(':'));
  const auto found = std::ranges::find(adapters, name, &Adapter::name);
  return found != adapters.end() && found->numa >= 0 ? &*found : nullptr;
}

std::vector<AdapterLoad> DistantLoads(const Situation& situation, ProcessIndex index) {
  const Process& process = situation.job.processes[index];
  if (process.dump.hardware.numa_nodes.size() < 2) return {};
  std::map<std::pair<const Adapter*, const model::GpuState*>, AdapterLoad> loads;
  for (const model::Traffic& row : process.traffic) {
    const model::Interface& interface =
        process.interfaces[process.uct_endpoints[row.endpoint].interface];
    const Adapter* adapter = AdapterOf(process, interface);
    if (adapter == nullptr) continue;
    // Within a host, TCP never reaches the adapter.
    const std::optional<ProcessIndex> peer = situation.links.UctPeer(index, row.endpoint);
    if (interface.transport == "tcp" &&
        (!peer || MachineOf(situation.job.processes[*peer]) == MachineOf(process))) {
      continue;
    }
    const MemoryLocation place = PlaceIn(process, row.memory, row.gpu);
    const model::GpuState* gpu = nullptr;
    if (place.IsOnGpu()) {
      if (place.gpu != nullptr) gpu = model::FindState(process.dump.hardware, *place.gpu);
      if (gpu == nullptr || gpu->numa < 0) continue;
    }
    loads.try_emplace({adapter, gpu}, AdapterLoad{index, adapter, gpu, interface.transport})
        .first->second.bytes += row.bytes;
  }
  std::vector<AdapterLoad> distant;
  for (auto& [key, load] : loads) {
    if (load.bytes < kLeastDistantBytes) continue;
    load.home = load.gpu != nullptr ? Nodes{load.gpu->numa} : NodesOfRank(process);
    // Itself, or another: UCX spreads large messages over two adapters on purpose.
    const auto is_near_rail = [&, &own = load](const auto& other) {
      return other.second.gpu == own.gpu && Has(own.home, other.second.adapter->numa) &&
             other.second.bytes >= own.bytes / 2;
    };
    if (!load.home.empty() && std::ranges::none_of(loads, is_near_rail)) distant.push_back(load);
  }
  return distant;
}

// Only one of the same kind: "eno1" is no substitute for "ib0", though both carry TCP.
bool IsNearer(const Adapter& other, const AdapterLoad& load) {
  const auto kind = [](std::string_view name) {
    return name.substr(0, name.find_first_of("0123456789"));
  };
  return Has(load.home, other.numa) && kind(other.name) == kind(load.adapter->name);
}

bool HasCpus(const Process& process, int32_t id) {
  return std::ranges::any_of(process.dump.hardware.numa_nodes, [&](const model::NumaNode& node) {
    return node.id == id && !node.cpus.empty();
  });
}

// Empty if the distance cannot be helped, as when a host's ranks fill it and it has one adapter.
std::string AdapterRemedy(const model::Job& job, const std::vector<ProcessIndex>& neighbours,
                          const AdapterLoad& load) {
  const Process& process = job.processes[load.process];
  const int32_t there = load.adapter->numa;
  std::set<std::string_view> used_gpus;
  bool has_rank_there = false;
  for (const ProcessIndex index : neighbours) {
    const Process& neighbour = job.processes[index];
    for (const model::Interface& interface : neighbour.interfaces) {
      const Adapter* other = AdapterOf(neighbour, interface);
      if (other != nullptr && interface.transport == load.transport && IsNearer(*other, load)) {
        return fmt::format("{} is nearer: give {} UCX_NET_DEVICES={}.", other->name,
                           Who(job, {load.process}), model::Printable(interface.device));
      }
    }
    for (const model::Gpu& gpu : model::UsedGpus(neighbour)) used_gpus.insert(gpu.uuid);
    has_rank_there |= Has(NodesOfRank(neighbour), there);
  }
  const std::string_view devices =
      process.Fact(fact::kEnvironmentPrefix + std::string("UCX_NET_DEVICES"));
  for (const Adapter& other : process.dump.hardware.adapters) {
    if (devices.empty() || devices.find(other.name) != std::string_view::npos ||
        !IsNearer(other, load)) {
      continue;
    }
    return fmt::format(
        "UCX_NET_DEVICES is '{}', without the nearer {}. Unset it, or name each rank's nearest.",
        model::Printable(devices), other.name);
  }
  if (load.gpu == nullptr) {
    if (has_rank_there || !HasCpus(process, there)) return "";
    return fmt::format(
        "If the job may use the CPUs of NUMA node {0}, bind it there (numactl --cpunodebind={0}).",
        there);
  }
  for (const model::GpuState& gpu : process.dump.hardware.gpus) {
    if (gpu.numa == there && CouldUse(process, gpu) && !used_gpus.contains(gpu.uuid)) {
      return GpuName(gpu) + " lies beside the adapter: use that one.";
    }
  }
  return "";
}

Evidence CiteAdapter(const AdapterLoad& load) {
  return {
      .process = load.process,
      .detail = fmt::format("{} over {} on NUMA node {}", model::SizeText(load.bytes),
                            load.adapter->name, load.adapter->numa),
      .note = fmt::format("{} is on node {}", load.gpu != nullptr ? GpuName(*load.gpu) : "the rank",
                          model::RangesText(load.home))};
}

}  // namespace

std::vector<Finding> FindDistantAdapters(const Situation& situation) {
  const model::Job& job = situation.job;
  std::map<Machine, std::vector<ProcessIndex>> machines;
  std::vector<AdapterLoad> loads;
  for (const ProcessIndex index : MpiRanks(situation)) {
    machines[MachineOf(job.processes[index])].push_back(index);
    std::ranges::move(DistantLoads(situation, index), std::back_inserter(loads));
  }
  for (AdapterLoad& load : loads) {
    load.advice = AdapterRemedy(job, machines[MachineOf(job.processes[load.process])], load);
  }
  std::erase_if(loads, [](const AdapterLoad& load) { return load.advice.empty(); });
  if (loads.empty()) return {};
  std::ranges::stable_sort(loads, std::greater(), &AdapterLoad::bytes);

  Finding finding = {.kind = FindingKind::kDistantAdapter, .advice = loads.front().advice};
  uint64_t bytes = 0;
  size_t of_gpus = 0;
  for (const AdapterLoad& load : loads) {
    bytes += load.bytes;
    of_gpus += load.gpu != nullptr ? 1 : 0;
    finding.culprits.push_back(load.process);
    finding.evidence.push_back(CiteAdapter(load));
  }
  finding.culprits = Distinct(finding.culprits);
  const char* origin = of_gpus == 0 ? "CPUs" : of_gpus == loads.size() ? "GPU" : "GPU or CPUs";
  finding.summary = fmt::format("{} moved {} through an adapter on another NUMA node than {} {}.",
                                Who(job, finding.culprits), model::SizeText(bytes),
                                finding.culprits.size() == 1 ? "its" : "their", origin);
  return Only(std::move(finding));
}

}  // namespace uctrace::analysis
