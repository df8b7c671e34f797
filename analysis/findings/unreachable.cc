#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "analysis/findings/evidence.h"
#include "analysis/findings/process_evidence.h"
#include "analysis/findings/rules.h"
#include "analysis/findings/wording.h"
#include "analysis/names.h"
#include "analysis/state/broken_paths.h"
#include "analysis/state/fabric_errors.h"
#include "model/facts.h"
#include "model/text.h"

namespace uctrace::analysis {
namespace {

using Paths = std::vector<BrokenPath>;

std::vector<ProcessIndex> EndsOf(const BrokenPath& path) {
  std::vector<ProcessIndex> ends = path.to;
  ends.push_back(path.from);
  return ends;
}

std::string InterfaceText(const model::Interface& interface) {
  return model::Printable(interface.transport + "/" + interface.device);
}

std::string OverText(const model::Interface* interface) {
  return interface == nullptr ? "" : " over " + InterfaceText(*interface);
}

std::string ReasonText(const Situation& situation, const BrokenPath& path) {
  if (!path.stuck) return std::string(path.reason);
  const std::string waited = model::DurationText(path.waited);
  if (path.stuck->kind != OpKind::kCollective) {
    return "a message that both ends had posted had not arrived after " + waited;
  }
  return fmt::format("all members had entered {}, which had not ended after {}",
                     model::Printable(situation.job.processes[path.from].op(path.stuck->op).name),
                     waited);
}

struct DownPort {
  const BrokenPath* path = nullptr;
  ProcessIndex process = 0;
  const model::Interface* interface = nullptr;
};

std::vector<DownPort> DownPorts(const Situation& situation, const Paths& paths) {
  std::vector<DownPort> ports;
  for (const BrokenPath& path : paths) {
    const auto check = [&](ProcessIndex index, const model::Interface* interface) {
      if (interface != nullptr && IsPortDown(situation.job.processes[index], *interface))
        ports.push_back({&path, index, interface});
    };
    check(path.from, path.near);
    if (path.to.size() == 1) check(path.to.front(), path.far);
  }
  return ports;
}

// The only host that lies on every broken path.
std::optional<HostIndex> CommonHost(const Situation& situation, const Paths& paths) {
  std::map<HostIndex, size_t> counts;
  size_t known = 0;
  for (const BrokenPath& path : paths) {
    if (path.to.empty()) continue;
    ++known;
    std::set<HostIndex> hosts;
    for (const ProcessIndex index : EndsOf(path)) hosts.insert(situation.clocks.HostOf(index));
    for (const HostIndex host : hosts) ++counts[host];
  }
  std::erase_if(counts, [&](const auto& entry) { return entry.second < known; });
  return counts.size() == 1 ? std::optional(counts.begin()->first) : std::nullopt;
}

bool TryBlameHost(const Situation& situation, const Paths& paths, Finding& finding) {
  const std::optional<HostIndex> host = CommonHost(situation, paths);
  if (!host) return false;
  std::vector<ProcessIndex> cut_off;
  std::vector<ProcessIndex> others;
  std::set<HostIndex> other_hosts;
  const model::Interface* interface = nullptr;
  for (const BrokenPath& path : paths) {
    for (const ProcessIndex index : EndsOf(path)) {
      if (situation.clocks.HostOf(index) == *host) {
        cut_off.push_back(index);
        if (interface == nullptr) interface = index == path.from ? path.near : path.far;
      } else if (index == path.from || path.to.size() == 1) {
        others.push_back(index);
        other_hosts.insert(situation.clocks.HostOf(index));
      }
    }
  }
  if (other_hosts.size() < 2) return false;
  finding.culprits = Distinct(cut_off);
  finding.summary = fmt::format(
      "{} {} cut off from {} on {} other hosts{} ({}).", Subject(situation, finding.culprits),
      finding.culprits.size() == 1 ? "was" : "were", GroupPhrase(situation.job, Distinct(others)),
      other_hosts.size(), OverText(interface), ReasonText(situation, paths.front()));
  finding.advice =
      fmt::format("Check the adapter, cable and switch port of {}, and any firewall there.",
                  model::Printable(situation.job.processes[cut_off.front()].Fact(fact::kHost)));
  return true;
}

std::string PathText(const Situation& situation, const BrokenPath& path, const std::string& why) {
  const bool one = path.to.size() == 1;
  // It is the sender of a lost message that did not get through.
  const bool turned =
      one && path.stuck &&
      (path.stuck->kind == OpKind::kReceive || path.stuck->kind == OpKind::kProbe) &&
      (path.far != nullptr || path.near == nullptr);
  const std::string from = Subject(situation, {path.from});
  const std::string to = path.to.empty()
                             ? "another rank"
                             : (one ? "" : "at least one of ") + Subject(situation, path.to);
  return fmt::format("{} could not reach {}{} ({}).", turned ? to : from, turned ? from : to,
                     OverText(turned ? path.far : path.near), why);
}

void BlamePorts(const Situation& situation, const std::vector<DownPort>& ports, Finding& finding) {
  for (const DownPort& port : ports) finding.culprits.push_back(port.process);
  finding.culprits = Distinct(finding.culprits);
  const DownPort& port = ports.front();
  const std::string name =
      model::Printable(port.interface->device + " on " +
                       std::string(situation.job.processes[port.process].Fact(fact::kHost)));
  finding.summary = PathText(situation, *port.path, "port " + name + " went down");
  finding.advice = "Check the cable and switch port of " + name + ".";
}

void BlameBothEnds(const Situation& situation, const Paths& paths, Finding& finding) {
  for (const BrokenPath& path : paths) {
    for (const ProcessIndex index : EndsOf(path)) finding.culprits.push_back(index);
  }
  finding.culprits = Distinct(finding.culprits);
  finding.summary = PathText(situation, paths.front(), ReasonText(situation, paths.front()));
  if (paths.size() > 1) {
    finding.notes.push_back(model::CountText(paths.size() - 1, "other path") + " failed too.");
  }
  finding.notes.emplace_back("The record does not show at which end the fault lies.");
  finding.advice = "Check the adapters, cables and switches between them, and any firewall.";
}

void AddPathRows(const Situation& situation, const Paths& paths, Finding& finding) {
  std::set<ProcessIndex> cited;
  for (const BrokenPath& path : paths) {
    if (!cited.insert(path.from).second) continue;
    const size_t first = finding.evidence.size();
    AddState(situation, path.from, finding);
    if (first == finding.evidence.size()) continue;
    Evidence& row = finding.evidence[first];
    const bool one = path.to.size() == 1;
    if (!path.stuck) {
      row.note =
          fmt::format("to {}{}: {}", one ? GroupName(situation.job, path.to) : "another rank",
                      OverText(path.near), path.reason);
    } else if (path.stuck->kind == OpKind::kCollective) {
      row.note = "all members have entered";
    } else {
      if (one) row.detail = OperationText(situation.job.processes[path.from], *path.stuck);
      row.note = "posted at both ends";
    }
  }
  for (const ProcessIndex index : finding.culprits) {
    if (!cited.contains(index)) AddState(situation, index, finding);
  }
  AddStatesOfTheRest(situation, finding);
}

// Of the path that is best attested.
void NoteCounters(const Situation& situation, const BrokenPath& path, Finding& finding) {
  const auto note = [&](ProcessIndex index, const model::Interface* interface) {
    if (interface == nullptr) return;
    const model::Process& process = situation.job.processes[index];
    const auto [adapter, port] = FindPort(process, *interface);
    if (port == nullptr || port->errors.empty()) return;
    finding.notes.push_back(fmt::format("On {}, {}, counted since the adapter started.",
                                        model::Printable(process.Fact(fact::kHost)),
                                        model::PortText(*adapter, *port)));
  };
  note(path.from, path.near);
  if (path.to.size() == 1) note(path.to.front(), path.far);
}

void NoteEnd(const Situation& situation, const Paths& paths, Finding& finding) {
  const auto ended_itself = [&](ProcessIndex index) {
    const EndKind kind = situation.ends.of[index].kind;
    return kind > EndKind::kFinished && kind < EndKind::kKilled;
  };
  std::optional<ProcessIndex> first = situation.ends.first;
  // The end of a rank that lost a peer counts as later than it was, so the clean-up may seem first.
  const ProcessIndex reporter = paths.front().from;
  if (ended_itself(reporter) && situation.ends.of[reporter].time <= situation.ends.moment)
    first = reporter;
  if (!first || !ended_itself(*first)) return NoteFate(situation, finding);
  const std::string who = GroupName(situation.job, {*first});
  const std::optional<model::Death>& death = situation.job.processes[*first].dump.death;
  if (const model::Failure* failure = situation.ends.of[*first].failure) {
    finding.notes.push_back(
        fmt::format("Then an MPI call of {} failed with {}.", who, OneLine(failure->name)));
  } else if (death) {
    finding.notes.push_back(fmt::format("Then {} ended: {}.", who, model::DeathText(*death)));
  }
}

}  // namespace

std::vector<Finding> FindUnreachable(const Situation& situation) {
  const Paths paths = FindBrokenPaths(situation);
  if (paths.empty()) return {};
  Finding finding{FindingKind::kUnreachable};
  if (const std::vector<DownPort> ports = DownPorts(situation, paths); !ports.empty()) {
    BlamePorts(situation, ports, finding);
  } else if (!TryBlameHost(situation, paths, finding)) {
    BlameBothEnds(situation, paths, finding);
  }
  AddPathRows(situation, paths, finding);
  NoteCounters(situation, paths.front(), finding);
  if (paths.front().stuck && IsLive(situation)) {
    finding.notes.emplace_back("Stalled so far: the network may yet recover.");
  }
  NoteEnd(situation, paths, finding);
  return Only(std::move(finding));
}

}  // namespace uctrace::analysis
