// Messages that pile up at a rank because it receives fewer than it is sent.
#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "analysis/findings/rules.h"
#include "analysis/findings/wording.h"
#include "analysis/totals/time_use.h"
#include "analysis/totals/unreceived.h"
#include "model/text.h"

namespace uctrace::analysis {
namespace {

using model::Process;

constexpr uint64_t kLeastMessages = 100;  // From one sender to one receiver.
// A window of messages in flight is a vanishing part of all that were sent. A backlog that grows
// with the traffic is not.
constexpr double kLeastBacklogShare = 0.05;
constexpr double kFastestSendNs = 10;

struct Pace {
  model::TimeNs last_send = 0;  // No send began later.
  double ns_per_send = 0;       // At its quickest site.
};

Pace PaceOf(const Process& sender) {
  Pace pace;
  for (const model::Thread& thread : sender.threads) {
    pace.last_send =
        std::max(pace.last_send, thread.busy ? sender.dump.time : LastCallTime(thread));
  }
  for (const model::Site& site : sender.sites) {
    const model::Op& op = sender.op(site.op);
    if (op.layer != Layer::kMpi || site.count == 0) continue;
    if (op.kind != OpKind::kSend && op.kind != OpKind::kSendReceive) continue;
    // One MPI_Startall begins any number of sends.
    const double ns = op.Has(kTraitPersistent)
                          ? kFastestSendNs
                          : static_cast<double>(site.time) / static_cast<double>(site.count);
    pace.ns_per_send = pace.ns_per_send == 0 ? ns : std::min(pace.ns_per_send, ns);
  }
  pace.ns_per_send = std::max(pace.ns_per_send, kFastestSendNs);
  return pace;
}

// The sender's totals may be newer than the receiver's. What it can have sent in between, sending
// without a pause, is no backlog.
double SentMeanwhile(const Situation& situation, const Unreceived& pile, const Pace& pace) {
  const Process& receiver = situation.job.processes[pile.receiver];
  if (receiver.mpi_phase >= MpiPhase::kFinalizing) return 0;
  const model::Dump& dump = receiver.dump;
  model::TimeNs seen = dump.time;
  if (dump.death) {
    seen = dump.death->time;
    if (seen != 0 && receiver.fault) seen = std::min(seen, receiver.fault->time);
  }
  // Unless its death was timed, only its last call is known to have come before it.
  for (const model::Thread& thread : receiver.threads) seen = std::max(seen, LastCallTime(thread));
  const Clocks& clocks = situation.clocks;
  seen = clocks.JobTime(pile.receiver, seen);
  const model::DurationNs lead = clocks.JobTime(pile.sender, pace.last_send) - seen +
                                 clocks.ErrorBetween(pile.sender, pile.receiver, seen);
  return std::max(0.0, static_cast<double>(lead)) / pace.ns_per_send;
}

std::vector<Unreceived> FindPiles(const Situation& situation) {
  const std::vector<Process>& processes = situation.job.processes;
  std::map<ProcessIndex, Pace> paces;
  std::map<std::pair<ProcessIndex, ProcessIndex>, uint64_t> by_pair;
  std::vector<Unreceived> piles;
  for (Unreceived pile : FindUnreceived(situation)) {
    const Process& sender = processes[pile.sender];
    const auto [pace, fresh] = paces.try_emplace(pile.sender);
    if (fresh) pace->second = PaceOf(sender);
    const double meanwhile = SentMeanwhile(situation, pile, pace->second);
    const double rest = static_cast<double>(pile.count) - meanwhile;
    if (rest < std::max(1.0, kLeastBacklogShare * static_cast<double>(pile.sent))) continue;
    pile.count -= static_cast<uint64_t>(meanwhile);
    by_pair[{pile.sender, pile.receiver}] += pile.count;
    piles.push_back(pile);
  }
  std::erase_if(piles, [&](const Unreceived& pile) {
    return by_pair[{pile.sender, pile.receiver}] < kLeastMessages;
  });
  std::ranges::stable_sort(piles, std::greater(), &Unreceived::count);
  return piles;
}

}  // namespace

std::vector<Finding> FindBacklogs(const Situation& situation) {
  const model::Job& job = situation.job;
  const std::vector<Unreceived> piles = FindPiles(situation);
  if (piles.empty()) return {};

  auto [finding, receivers, count] = BlameSenders(job, FindingKind::kBacklog, piles);
  finding.summary = fmt::format("at least {} from {} had piled up unreceived at {}.",
                                model::CountText(count, "message"), Who(job, finding.culprits),
                                Who(job, receivers));
  finding.advice =
      "Each takes memory and slows matching. Receive them as they come, or hold the sender back "
      "with an occasional MPI_Ssend.";
  return Only(std::move(finding));
}

}  // namespace uctrace::analysis
