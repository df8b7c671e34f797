#include "analysis/event_filter.h"

#include <fnmatch.h>
#include <strings.h>

#include <algorithm>
#include <set>

#include "model/text.h"

namespace uctrace::analysis {
namespace {

bool Fits(const std::string& pattern, const std::string& name) {
  // A label may hold brackets.
  return pattern == name || fnmatch(pattern.c_str(), name.c_str(), FNM_CASEFOLD) == 0;
}

bool FitsAny(const std::string& pattern, const std::set<std::string>& names) {
  return std::ranges::any_of(names, [&](const std::string& name) { return Fits(pattern, name); });
}

bool AdmitsName(const std::vector<std::string>& patterns, const std::string* name) {
  const auto fits = [name](const std::string& pattern) { return Fits(pattern, *name); };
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

bool LayerSet::Admits(std::string_view layer) const {
  const auto is_it = [layer](const std::string& name) {
    return name.size() == layer.size() && strncasecmp(name.data(), layer.data(), layer.size()) == 0;
  };
  return names.empty() || std::ranges::any_of(names, is_it);
}

std::vector<std::string> LayersOf(const model::Job& job) {
  std::vector<std::string> layers;
  for (const Layer layer : {Layer::kMpi, Layer::kUcp, Layer::kUct, Layer::kApplication}) {
    layers.emplace_back(model::Name(layer));
  }
  std::set<const model::OpTable*> tables;
  for (const model::Process& process : job.processes) {
    if (process.ops == nullptr || !tables.insert(process.ops.get()).second) continue;
    for (const model::Op& op : *process.ops) {
      if (model::IsOtherLayer(op.layer) && std::ranges::count(layers, op.other_layer) == 0) {
        layers.push_back(op.other_layer);
      }
    }
  }
  return layers;
}

bool EventFilter::Admits(const LinkedEvent& linked) const {
  const model::Event& event = *linked.event;
  const bool owned = linked.call != nullptr && linked.origin != Origin::kUnknown;
  const std::string* label =
      event.layer == Layer::kApplication ? &linked.process->labels[event.key] : nullptr;
  return since <= event.time && event.time <= until &&
         layers.Admits(model::LayerName(*linked.op)) && peers.Admits(linked.peer_rank) &&
         AdmitsName(names, &linked.op->name) && AdmitsName(labels, label) &&
         AdmitsName(calls, owned ? &linked.call->name : nullptr) &&
         AdmitsName(transports, linked.interface ? &linked.interface->transport : nullptr);
}

std::vector<std::string> EventFilter::HopelessPatterns(const model::Job& job) const {
  std::set<const model::OpTable*> tables;
  std::set<std::string> recordable;
  std::set<std::string> opened;
  std::set<std::string> used;
  for (const model::Process& process : job.processes) {
    for (const model::Interface& interface : process.interfaces) opened.insert(interface.transport);
    if (!labels.empty()) used.insert(process.labels.begin() + 1, process.labels.end());
    if (process.ops == nullptr || !tables.insert(process.ops.get()).second) continue;
    for (const model::Op& op : *process.ops) recordable.insert(op.name);
  }
  std::vector<std::string> sentences;
  for (const auto* patterns : {&names, &calls}) {
    for (const std::string& pattern : *patterns) {
      if (FitsAny(pattern, recordable)) continue;
      sentences.push_back("'" + pattern + "' is no call or operation that uctrace records");
    }
  }
  for (const std::string& pattern : labels) {
    if (FitsAny(pattern, used)) continue;
    sentences.push_back("'" + pattern + "' is no label or trace object of this job; see stats");
  }
  std::string list;
  for (const std::string& name : opened) list += name.empty() ? "" : " " + name;
  for (const std::string& pattern : transports) {
    if (FitsAny(pattern, opened)) continue;
    sentences.push_back("'" + pattern + "' is no transport of this job; it opened" +
                        (list.empty() ? " none" : ":" + list));
  }
  return sentences;
}

}  // namespace uctrace::analysis
