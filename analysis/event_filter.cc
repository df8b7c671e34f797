#include "analysis/event_filter.h"

#include <fnmatch.h>

#include <algorithm>

namespace uctrace::analysis {
namespace {

bool AdmitsName(const std::vector<std::string>& patterns, const std::string* name) {
  const auto fits = [name](const std::string& pattern) {
    return fnmatch(pattern.c_str(), name->c_str(), FNM_CASEFOLD) == 0;
  };
  return patterns.empty() || (name != nullptr && std::ranges::any_of(patterns, fits));
}

}  // namespace

bool NumberSet::Admits(std::optional<int32_t> number) const {
  const auto holds = [&](const auto& range) {
    return range.first <= *number && *number <= range.second;
  };
  return ranges.empty() || (number && std::ranges::any_of(ranges, holds));
}

std::vector<ProcessIndex> SelectProcesses(const model::Job& job, const ProcessFilter& filter) {
  std::vector<ProcessIndex> selected;
  for (ProcessIndex index = 0; index < job.processes.size(); ++index) {
    const model::Process& process = job.processes[index];
    if (filter.ranks.Admits(process.rank) && filter.pids.Admits(process.dump.pid)) {
      selected.push_back(index);
    }
  }
  return selected;
}

bool EventFilter::Admits(const LinkedEvent& linked) const {
  const model::Event& event = *linked.event;
  const bool owned = linked.call != nullptr && linked.origin != Origin::kUnknown;
  return since <= event.time && event.time <= until &&
         (layers.empty() || std::ranges::find(layers, event.layer) != layers.end()) &&
         peers.Admits(linked.peer_rank) && AdmitsName(names, &linked.op->name) &&
         AdmitsName(calls, owned ? &linked.call->name : nullptr) &&
         AdmitsName(transports, linked.interface ? &linked.interface->transport : nullptr);
}

}  // namespace uctrace::analysis
