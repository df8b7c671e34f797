// Most of a run in very many small calls from one line.
#include <fmt/core.h>

#include <algorithm>

#include "analysis/findings/rules.h"
#include "analysis/findings/wording.h"
#include "analysis/totals/time_use.h"
#include "model/text.h"

namespace uctrace::analysis {
namespace {

constexpr uint64_t kLeastHotCalls = 50'000;
constexpr uint64_t kLargestSmallCall = 1024;
constexpr double kLongestSmallCallNs = 100e3;  // Longer ones wait for something.
constexpr double kHotShare = 0.5;

bool IsHot(const model::Process& process, const model::Site& site, const TimeUse& use) {
  const OpKind kind = process.op(site.op).kind;
  const bool moves_data = kind == OpKind::kCollective || kind == OpKind::kSend ||
                          kind == OpKind::kReceive || kind == OpKind::kSendReceive ||
                          kind == OpKind::kFileIo;
  const auto time = static_cast<double>(site.time);
  return moves_data && site.thread == use.thread && site.count >= kLeastHotCalls &&
         site.bytes / site.count <= kLargestSmallCall &&
         time / static_cast<double>(site.count) <= kLongestSmallCallNs &&
         time >= kHotShare * use.run;
}

}  // namespace

std::vector<Finding> FindHotCalls(const Situation& situation) {
  const model::Job& job = situation.job;
  Finding finding = {.kind = FindingKind::kHotCall};
  for (const ProcessIndex index : MpiRanks(situation)) {
    const model::Process& process = job.processes[index];
    const TimeUse use = TimeUseOf(process);
    const auto hot = std::ranges::find_if(
        process.sites, [&](const model::Site& site) { return IsHot(process, site, use); });
    // Beside a rank that works, those calls may only be where the others wait for it.
    if (hot == process.sites.end() && use.work > kHotShare * use.run) return {};
    if (hot == process.sites.end()) continue;
    const auto time = static_cast<double>(hot->time);
    finding.culprits.push_back(index);
    finding.evidence.push_back(
        CiteSite(job, index, static_cast<model::SiteId>(hot - process.sites.begin()),
                 fmt::format("{} of {}", model::CountText(hot->count, "call"),
                             model::SizeText(hot->bytes / hot->count)),
                 fmt::format("{} of its run", ShareText(time, use.run))));
  }
  if (finding.culprits.empty()) return {};
  finding.culprits = Distinct(finding.culprits);
  const Evidence& first = finding.evidence.front();
  const bool one_line = std::ranges::all_of(finding.evidence, [&](const Evidence& row) {
    return row.site == first.site && row.call == first.call;
  });
  finding.summary = fmt::format(
      "{} spent most of the run in very many small calls{}.", Who(job, finding.culprits),
      one_line && !first.site.empty() ? " of " + first.call + ", at " + first.site : "");
  finding.advice =
      "Each costs a latency. Move the call out of its loop, or put many values into one.";
  return Only(std::move(finding));
}

}  // namespace uctrace::analysis
