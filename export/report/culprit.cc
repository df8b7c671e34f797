#include "export/report/culprit.h"

#include <deque>

#include "analysis/stack_groups.h"
#include "model/libraries.h"
#include "model/text.h"

namespace uctrace::exports::report {
namespace {

constexpr size_t kMostFrames = 48;
constexpr size_t kMostCalls = 8;

void AddStack(const model::Process& process, Culprit& culprit) {
  for (const model::Frame& frame : process.dump.stacks.front().frames) {
    const bool own = frame.module < 0 || model::OwnerOfModule(process.modules[frame.module].path) >
                                             model::Owner::kRuntime;
    if (frame.locations.empty())
      culprit.stack.push_back({"", model::FrameText(process, frame), own});
    for (const model::SourceLocation& source : frame.locations) {
      const model::Frame place{frame.pc, true, frame.module, {{"", source.file, source.line}}};
      culprit.stack.push_back(
          {model::ShortName(source.function), model::FrameText(process, place), own});
    }
  }
  culprit.stack.resize(std::min(culprit.stack.size(), kMostFrames));
}

}  // namespace

std::optional<Culprit> CulpritOf(const model::Job& job, const analysis::Finding& verdict,
                                 analysis::EventSource& source) {
  if (verdict.culprits.empty()) return std::nullopt;
  Culprit culprit{verdict.culprits.front()};
  const model::Process& process = job.processes[culprit.process];
  if (const model::Process* with_stacks = analysis::StackSource(job, culprit.process)) {
    if (!with_stacks->dump.stacks.empty()) AddStack(*with_stacks, culprit);
  }
  if (culprit.stack.empty()) culprit.no_stack = analysis::WhyNoStack(process);

  std::deque<model::Event> newest;
  source.Read(culprit.process, [&](std::span<const model::Event> events, const auto& /*gaps*/) {
    for (const model::Event& event : events) {
      if (event.layer != Layer::kMpi || event.Has(kFlagCompletion) || event.Has(kFlagPart))
        continue;
      newest.push_back(event);
      if (newest.size() > kMostCalls) newest.pop_front();
    }
  });
  for (const model::Event& call : newest) {
    culprit.calls.push_back({model::Printable(process.op(call.op).name),
                             model::ArgumentsText(process, call),
                             model::SiteText(process, call.site)});
  }
  return culprit;
}

}  // namespace uctrace::exports::report
