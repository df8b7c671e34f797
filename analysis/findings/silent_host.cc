// `unreachable`, where the record of the other end cannot be had.
#include <fmt/format.h>

#include <algorithm>

#include "analysis/caveats.h"
#include "analysis/findings/evidence.h"
#include "analysis/findings/rules.h"
#include "analysis/names.h"
#include "analysis/state/fabric_errors.h"
#include "analysis/state/stall.h"
#include "model/facts.h"
#include "model/text.h"

namespace uctrace::analysis {
namespace {

// One of the two names may have a domain.
bool IsSilent(const model::Job& job, const model::Process& process) {
  const std::string_view host = process.Fact(fact::kHost);
  return std::ranges::any_of(job.silent_hosts, [&](std::string_view silent) {
    return silent.substr(0, silent.find('.')) == host.substr(0, host.find('.'));
  });
}

// What shows that the host was silent to the job too, and not only later to us. Empty if nothing.
std::string SignOfSilence(const Situation& situation) {
  for (const ProcessIndex index : situation.roster.members()) {
    const model::Process& process = situation.job.processes[index];
    const std::optional<FabricError> error = FirstFabricError(process);
    if (error && error->is_timeout && !IsSilent(situation.job, process)) {
      return fmt::format("{} lost a peer ({})", GroupName(situation.job, {index}), error->reason);
    }
  }
  const std::vector<ProcessIndex> waiters = OverdueWaiters(situation);
  if (!IsLive(situation) || waiters.empty() || !situation.waits.deadlocked.empty() ||
      !situation.waits.absent.empty()) {
    return "";
  }
  return OverdueText(situation, waiters);
}

}  // namespace

std::vector<Finding> FindSilentHosts(const Situation& situation) {
  const model::Job& job = situation.job;
  if (job.silent_hosts.empty()) return {};
  Finding finding{.kind = FindingKind::kUnreachable,
                  .culprits = OutOfDate(situation),
                  .unrecorded_culprits = MissingRanks(job),
                  .silent_hosts = job.silent_hosts};
  std::erase_if(finding.culprits, [&](auto index) { return !IsSilent(job, job.processes[index]); });
  std::vector<int32_t> ranks;
  ranks.reserve(finding.culprits.size());
  for (const ProcessIndex index : finding.culprits) ranks.push_back(job.processes[index].rank);
  for (const model::RankRange& range : finding.unrecorded_culprits) {
    for (uint32_t i = 0; i < range.count; ++i)
      ranks.push_back(range.first + static_cast<int32_t>(i));
  }
  const std::string sign = ranks.empty() ? "" : SignOfSilence(situation);
  if (sign.empty()) return {};
  std::ranges::sort(ranks);
  const size_t others = job.silent_hosts.size() - 1;
  const std::string hosts = model::Printable(job.silent_hosts.front()) +
                            (others == 0 ? "" : " and " + model::CountText(others, "other host"));
  finding.summary = fmt::format("{} fell silent: there is no word of {}, and {}.", hosts,
                                model::RanksText(ranks), sign);
  AddStatesOfTheRest(situation, finding);
  finding.notes.emplace_back(
      "If a firewall blocks only uctrace's port there, the cause lies among the missing ranks.");
  NoteFate(situation, finding);
  finding.advice = "Check whether " + hosts + (others == 0 ? " is" : " are") + " up and connected.";
  return Only(std::move(finding));
}

}  // namespace uctrace::analysis
