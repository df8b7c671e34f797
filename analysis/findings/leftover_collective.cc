// Collectives that were open at MPI_Finalize: only some members called them, or nobody waited.
#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "analysis/findings/evidence.h"
#include "analysis/findings/rules.h"
#include "analysis/findings/wording.h"
#include "model/text.h"

namespace uctrace::analysis {
namespace {

// A script that an exception has ended never came to its collectives.
bool HasFinalizedInOrder(const model::Process& process) {
  return process.mpi_phase >= MpiPhase::kFinalizing && process.failure_count == 0 &&
         !(process.exception && process.exception->uncaught) && process.losses.malformed == 0 &&
         process.losses[Drop::kThreads] == 0 && process.losses[Drop::kCommunicators] == 0;
}

// The one line that `ahead` has called more often than `behind`. 0 if there are several, as where a
// root has calls of its own, and the newest call is not among them.
model::SiteId SurplusSite(const model::Job& job, const CommMember& ahead,
                          const CommMember& behind) {
  std::map<std::string, std::pair<double, model::SiteId>> lines;
  for (const CommMember* member : {&behind, &ahead}) {
    const model::Process& process = job.processes[member->process];
    for (const model::CollectiveSite& row : process.collective_sites) {
      if (row.comm != member->row->comm) continue;
      auto& [surplus, site] = lines[model::SiteText(process, row.site)];
      surplus += (member == &ahead ? 1 : -1) * static_cast<double>(row.count);
      site = row.site;
    }
  }
  std::erase_if(lines, [](const auto& line) { return line.second.first <= 0; });
  if (lines.size() == 1) return lines.begin()->second.second;
  const model::SiteId newest = ahead.row->recent.empty() ? 0 : ahead.row->recent.back().site;
  return lines.contains(model::SiteText(job.processes[ahead.process], newest)) ? newest : 0;
}

std::optional<Finding> FindUnequalCounts(const Situation& situation, const CommGroup& group) {
  const model::Job& job = situation.job;
  const auto count_of = [](const CommMember& member) { return member.row->collectives; };
  const auto [least, most] = std::ranges::minmax(group, {}, count_of);
  const auto has_finalized = [&](const CommMember& member) {
    return HasFinalizedInOrder(job.processes[member.process]);
  };
  if (count_of(least) == count_of(most) || !most.row->has_identity ||
      !std::ranges::all_of(group, has_finalized) ||
      std::ranges::count(situation.disagreements, &group, &Disagreement::group) > 0) {
    return std::nullopt;
  }
  Finding finding = {.kind = FindingKind::kCollectiveDiffers};
  std::vector<ProcessIndex> callers;
  std::vector<ProcessIndex> absent;
  std::vector<Evidence> of_absent;
  for (const CommMember& member : group) {
    const model::Process& process = job.processes[member.process];
    const std::string count =
        fmt::format("{} on {}", model::CountText(count_of(member), "collective"),
                    model::CommName(process, member.row->comm));
    if (count_of(member) == count_of(least)) {
      absent.push_back(member.process);
      of_absent.push_back(
          {.process = member.process, .call = "MPI_Finalize", .note = "after " + count});
      continue;
    }
    callers.push_back(member.process);
    const model::SiteId site = SurplusSite(job, member, least);
    finding.evidence.push_back(CiteSite(job, member.process, site, "", "made " + count));
  }
  const Evidence& first = finding.evidence.front();
  finding.summary = fmt::format("{} called {}{} more often than {}, which finalized.",
                                Who(job, callers), first.call.empty() ? "collectives" : first.call,
                                AtSiteOf(first), Who(job, absent));
  NoteWhereItWasMade(job.processes[most.process], most.row->comm, finding);
  finding.evidence.insert(finding.evidence.end(), of_absent.begin(), of_absent.end());
  if (callers.size() <= absent.size()) finding.culprits = callers;
  if (absent.size() <= callers.size())
    finding.culprits.insert(finding.culprits.end(), absent.begin(), absent.end());
  finding.culprits = Distinct(finding.culprits);
  finding.advice =
      "All members must make each collective. With another library or size, this one may hang.";
  return finding;
}

std::optional<Finding> FindUncompleted(const Situation& situation) {
  const model::Job& job = situation.job;
  Finding finding = {.kind = FindingKind::kCollectiveDiffers};
  for (const ProcessIndex index : MpiRanks(situation)) {
    const model::Process& process = job.processes[index];
    const auto open = std::ranges::find_if(process.requests, [&](const model::Request& request) {
      return request.active && process.op(request.op).kind == OpKind::kCollective;
    });
    if (open == process.requests.end() || !HasFinalizedInOrder(process)) continue;
    finding.culprits.push_back(index);
    finding.evidence.push_back(CiteSite(job, index, open->site,
                                        "on " + model::CommName(process, open->comm),
                                        "still open at MPI_Finalize"));
  }
  if (finding.culprits.empty()) return std::nullopt;
  const Evidence& first = finding.evidence.front();
  finding.summary = fmt::format("{} started a collective and never completed it: {}{}.",
                                Who(job, finding.culprits), first.call, AtSiteOf(first));
  finding.advice =
      "Wait for its request. Until then its buffers are undefined, and the other members may hang.";
  return finding;
}

}  // namespace

std::vector<Finding> FindLeftoverCollectives(const Situation& situation) {
  std::vector<Finding> findings;
  for (const CommGroup& group : situation.comms.groups()) {
    std::optional<Finding> finding = FindUnequalCounts(situation, group);
    if (!finding) continue;
    findings.push_back(std::move(*finding));
    break;  // Thousands of communicators can share one mistake.
  }
  if (std::optional<Finding> finding = FindUncompleted(situation))
    findings.push_back(std::move(*finding));
  return findings;
}

}  // namespace uctrace::analysis
