#include "analysis/callers.h"

#include "model/text.h"

namespace uctrace::analysis {
namespace {

void AddFrame(const model::Process& process, const model::Frame& frame,
              std::vector<Caller>& callers) {
  if (frame.locations.empty()) callers.push_back({"", model::FrameText(process, frame)});
  model::Frame single = {frame.pc, frame.is_return_address, frame.module};
  for (const model::SourceLocation& source : frame.locations) {
    single.locations = {source};
    callers.push_back({model::ShortName(source.function), model::FrameText(process, single)});
  }
}

}  // namespace

std::vector<Caller> CallersOf(const model::Process& process, model::SiteId site) {
  const model::Site& row = process.sites[site];
  if (row.callers.empty()) return {};
  std::vector<Caller> callers;
  AddFrame(process, row.frame, callers);
  callers.erase(callers.begin());  // The site itself. What it was inlined into remains.
  for (const model::Frame& frame : row.callers) AddFrame(process, frame, callers);
  return callers;
}

std::vector<Caller> CallersOf(const LinkedEvent& linked) {
  const model::Event& event = *linked.event;
  const bool is_call = linked.process->sites[event.site].op == event.op &&
                       !event.Has(kFlagCompletion) && !event.Has(kFlagPart);
  return is_call ? CallersOf(*linked.process, event.site) : std::vector<Caller>();
}

}  // namespace uctrace::analysis
