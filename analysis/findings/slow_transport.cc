// Traffic over TCP or a network adapter where shared memory was there to use, or over TCP where
// RDMA was.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "analysis/findings/rules.h"
#include "analysis/findings/wording.h"
#include "analysis/totals/statistics.h"
#include "model/facts.h"
#include "model/text.h"

namespace uctrace::analysis {
namespace {

using model::Process;

// Either is far more than setting up and checking a connection takes.
constexpr uint64_t kLeastBytes = 256 << 10;
constexpr uint64_t kLeastOperations = 100;
constexpr double kLeastShare = 0.25;  // Of the bytes from one process to another.

enum class Medium : uint8_t { kOther, kMemory, kRdma, kTcp };

Medium MediumOf(std::string_view transport) {
  constexpr auto kMemory =
      std::to_array<std::string_view>({"posix", "sysv", "xpmem", "cma", "knem"});
  constexpr auto kRdma = std::to_array<std::string_view>({"rc_", "ud_", "dc_", "srd", "ugni_"});
  if (transport == "tcp") return Medium::kTcp;
  if (std::ranges::find(kMemory, transport) != kMemory.end()) return Medium::kMemory;
  const auto begins = [&](std::string_view prefix) { return transport.starts_with(prefix); };
  return std::ranges::any_of(kRdma, begins) ? Medium::kRdma : Medium::kOther;
}

std::string_view Setting(const Process& process, const std::string& name) {
  return process.Fact(fact::kEnvironmentPrefix + name);
}

bool HasOpened(const Process& process, Medium medium) {
  return std::ranges::any_of(process.interfaces, [&](const model::Interface& interface) {
    return MediumOf(interface.transport) == medium;
  });
}

// UCX opens the memory domain of every adapter, even one without a link. So that counts only where
// a setting explains why no transport was opened on it.
bool CouldUseRdma(const Process& process) {
  if (HasOpened(process, Medium::kRdma)) return true;
  if (Setting(process, "UCX_TLS").empty() && Setting(process, "UCX_NET_DEVICES").empty()) {
    return false;
  }
  constexpr std::array kAdapters = {" mlx",   " hfi1_", " qib",  " efa",  " rdmap", " bnxt_re",
                                    " irdma", " ibp",   " roce", " qedr", " erdma", " hns_"};
  const std::string domains = " " + std::string(process.Fact(fact::kUcxDomains));
  return std::ranges::any_of(kAdapters,
                             [&](auto name) { return domains.find(name) != std::string::npos; });
}

// What one process issued to one peer over one medium.
struct Load {
  TransportTotal sum;  // Its names are those of the first transport.
  Medium better = Medium::kOther;
};
using Loads = std::map<Medium, Load>;

class Search {
 public:
  explicit Search(const Situation& situation) : job_(situation.job) {
    for (const Process& process : job_.processes) {
      if (CouldUseRdma(process)) rdma_machines_.insert(MachineOf(process));
    }
    for (ProcessIndex index = 0; index < job_.processes.size(); ++index) {
      std::map<std::optional<ProcessIndex>, Loads> by_peer;
      for (const TransportTotal& row : CountTransports(job_, situation.links, index)) {
        if (row.count == 0) continue;
        // Of peers without a dump, only those behind the loopback device can be placed.
        if (!row.dst && row.device != "lo") continue;
        const auto [load, fresh] = by_peer[row.dst].try_emplace(MediumOf(row.transport), Load{row});
        if (fresh) continue;
        load->second.sum.count += row.count;
        load->second.sum.bytes += row.bytes;
      }
      for (const auto& [peer, loads] : by_peer) Judge(loads);
    }
  }

  std::vector<Load> Take() { return std::move(slow_); }

 private:
  void Judge(const Loads& loads) {
    double bytes = 0;
    for (const auto& [medium, load] : loads) bytes += static_cast<double>(load.sum.bytes);
    for (const auto& [medium, load] : loads) {
      const TransportTotal& sum = load.sum;
      if (sum.bytes < kLeastBytes && sum.count < kLeastOperations) continue;
      if (static_cast<double>(sum.bytes) < kLeastShare * bytes) continue;
      const Machine here = MachineOf(job_.processes[sum.src]);
      const Machine there = sum.dst ? MachineOf(job_.processes[*sum.dst]) : here;
      // Beside shared memory, UCX uses an adapter by choice: for large messages and GPU memory.
      const bool only_adapter = medium == Medium::kRdma && loads.size() == 1;
      if (here == there && !here.first.empty()) {
        if (medium == Medium::kTcp || only_adapter) slow_.push_back({sum, Medium::kMemory});
      } else if (medium == Medium::kTcp && rdma_machines_.contains(here) &&
                 rdma_machines_.contains(there)) {
        slow_.push_back({sum, Medium::kRdma});
      }
    }
  }

  const model::Job& job_;
  std::set<Machine> rdma_machines_;
  std::vector<Load> slow_;
};

// The end that lacks the better medium, or both if that does not tell them apart.
void Blame(const model::Job& job, const Load& load, std::vector<ProcessIndex>& culprits) {
  const ProcessIndex src = load.sum.src;
  const ProcessIndex dst = load.sum.dst.value_or(src);
  const bool src_has = HasOpened(job.processes[src], load.better);
  const bool dst_has = HasOpened(job.processes[dst], load.better);
  if (!src_has || dst_has) culprits.push_back(src);
  if (!dst_has || src_has) culprits.push_back(dst);
}

Evidence CiteTransport(const model::Job& job, const Load& load) {
  const TransportTotal& sum = load.sum;
  return {.process = sum.src,
          .detail = fmt::format("{} over {}/{} with {}", model::SizeText(sum.bytes),
                                model::Printable(sum.transport), model::Printable(sum.device),
                                sum.dst ? Who(job, {*sum.dst}) : "a process without a dump"),
          .note = load.better == Medium::kMemory ? "on the same host" : "both hosts have RDMA"};
}

std::string Advice(const model::Job& job, const std::vector<ProcessIndex>& culprits,
                   Medium better) {
  const bool memory = better == Medium::kMemory;
  for (const ProcessIndex index : culprits) {
    const Process& process = job.processes[index];
    if (HasOpened(process, better)) continue;
    for (const std::string name : {"UCX_TLS", memory ? "UCX_SHM_DEVICES" : "UCX_NET_DEVICES"}) {
      const std::string_view value = Setting(process, name);
      if (value.empty()) continue;
      return fmt::format("In {}, {} is '{}'. Unset it, or let it include {}.", Who(job, {index}),
                         name, model::Printable(value),
                         memory ? "shared memory (sm)" : "the RDMA adapter");
    }
  }
  return memory
             ? "Check UCX_TLS, and that the ranks of a host share /dev/shm and their IPC namespace."
             : "Check UCX_TLS and UCX_NET_DEVICES, and that the hosts are on one fabric.";
}

}  // namespace

std::vector<Finding> FindSlowTransports(const Situation& situation) {
  const model::Job& job = situation.job;
  std::vector<Load> loads = Search(situation).Take();
  if (loads.empty()) return {};
  std::ranges::stable_sort(loads, std::greater(), [](const Load& load) { return load.sum.bytes; });

  Finding finding = {.kind = FindingKind::kSlowTransport};
  const Load& worst = loads.front();
  std::vector<ProcessIndex> users;
  uint64_t bytes = 0;
  finding.evidence.reserve(loads.size());
  for (const Load& load : loads) {
    Blame(job, load, finding.culprits);
    finding.evidence.push_back(CiteTransport(job, load));
    if (load.better != worst.better || load.sum.transport != worst.sum.transport) continue;
    users.insert(users.end(), {load.sum.src, load.sum.dst.value_or(load.sum.src)});
    bytes += load.sum.bytes;
  }
  finding.culprits = Distinct(finding.culprits);
  finding.summary = fmt::format("{} exchanged {} over {} {}.", Who(job, users),
                                model::SizeText(bytes), model::Printable(worst.sum.transport),
                                worst.better == Medium::kMemory
                                    ? "within a host, instead of through shared memory"
                                    : "between hosts that have RDMA adapters");
  finding.advice = Advice(job, finding.culprits, worst.better);
  return Only(std::move(finding));
}

}  // namespace uctrace::analysis
