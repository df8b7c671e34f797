// Call sites whose communicators, windows, files, datatypes, groups, operations or requests pile
// up.
#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <tuple>

#include "analysis/findings/rules.h"
#include "analysis/findings/wording.h"
#include "model/text.h"

namespace uctrace::analysis {
namespace {

using model::Process;

// Nearly every program leaves a few handles to MPI_Finalize, and that does no harm.
constexpr uint64_t kLeastCostly = 16;  // Communicators, windows and files.
constexpr uint64_t kLeastCheap = 64;
// Before MPI_Finalize they may be in use, and a program may well keep a few for each peer.
constexpr uint64_t kLeastWhileRunning = 1000;
constexpr uint64_t kInUsePerPeer = 4;

struct Pile {
  ProcessIndex process = 0;
  model::SiteId site = 0;
  HandleKind kind = HandleKind::kRequest;
  uint64_t made = 0;  // 0 if unknown.
  uint64_t live = 0;
};

// Each thread has its own id for a place in the code. One in a script has a line but no address.
using LeakSite = std::tuple<uint64_t, model::OpId, std::string>;
using Piles = std::map<LeakSite, Pile>;

LeakSite LeakSiteOf(const Process& process, model::SiteId site) {
  const model::Site& row = process.sites[site];
  return {row.frame.pc, row.op, row.frame.pc == 0 ? model::SiteText(process, site) : ""};
}

Pile& PileAt(const Process& process, model::SiteId site, Piles& piles) {
  return piles.try_emplace(LeakSiteOf(process, site), Pile{.site = site}).first->second;
}

// How many requests its calls can have ended at most. Empty if some end any number.
std::optional<uint64_t> MostRequestsEnded(const Process& process) {
  if (process.failure_count > 0 || process.losses[Drop::kThreads] > 0) return std::nullopt;
  uint64_t ended = 0;
  for (const model::Site& site : process.sites) {
    const model::Op& op = process.op(site.op);
    if (op.kind != OpKind::kWait && op.name != "MPI_Request_free") continue;
    if (op.name.ends_with("all") || op.name.ends_with("some")) return std::nullopt;
    ended += site.count;
  }
  return ended;
}

// How many requests of receives its calls have ended at least.
uint64_t LeastReceivesEnded(const Process& process) {
  uint64_t received = 0;
  for (const model::Channel& channel : process.channels) {
    if (channel.peer >= 0 && !channel.uncertain) received += channel.received;
  }
  for (const model::Site& site : process.sites) {
    const model::Op& op = process.op(site.op);
    const bool receives =
        op.kind == OpKind::kReceive || op.kind == OpKind::kSendReceive || op.kind == OpKind::kProbe;
    if (op.layer == Layer::kMpi && receives && !op.Has(kTraitNonblocking)) {
      received -= std::min(received, site.count);
    }
  }
  return received;
}

void AddRequests(const Process& process, Piles& piles) {
  for (const model::Request& request : process.requests)
    ++PileAt(process, request.site, piles).live;
  for (model::SiteId site = 1; site < process.sites.size(); ++site) {
    if (!process.op(process.sites[site].op).Has(kTraitNonblocking)) continue;
    PileAt(process, site, piles).made += process.sites[site].count;
  }
  // A send that was complete at once has no row, but still wants its wait.
  const std::optional<uint64_t> ended = MostRequestsEnded(process);
  if (!ended) return;
  const uint64_t sends_ended = *ended - std::min(*ended, LeastReceivesEnded(process));
  for (auto& [place, pile] : piles) {
    const bool sends = process.op(process.sites[pile.site].op).kind == OpKind::kSend;
    const uint64_t most = sends ? sends_ended : *ended;
    if (pile.made > most) pile.live = std::max(pile.live, pile.made - most);
  }
}

uint64_t LeastLeak(const Process& process, const Pile& pile) {
  const auto failed_there = [&](const model::Failure& failure) {
    return failure.call &&
           LeakSiteOf(process, failure.call->site) == LeakSiteOf(process, pile.site);
  };
  if (process.mpi_phase >= MpiPhase::kFinalizing ||
      std::ranges::any_of(process.failures, failed_there)) {
    return pile.kind <= HandleKind::kFile ? kLeastCostly : kLeastCheap;
  }
  return std::max(kLeastWhileRunning, kInUsePerPeer * process.world_size);
}

void AddLeaks(const Process& process, ProcessIndex index, std::vector<Pile>& leaks) {
  if (process.losses.malformed > 0) return;
  Piles piles;
  // Any number of requests may be pending in a rank that is still at work.
  if (process.mpi_phase >= MpiPhase::kFinalizing) AddRequests(process, piles);
  for (const model::HandleSite& row : process.handle_sites) {
    Pile& pile = PileAt(process, row.site, piles);
    if (pile.kind != row.kind) pile = {.site = row.site, .kind = row.kind};
    pile.made += row.created;
    pile.live += row.created - std::min(row.created, row.freed);
  }
  for (auto& [place, pile] : piles) {
    pile.process = index;
    if (pile.live >= LeastLeak(process, pile)) leaks.push_back(pile);
  }
}

Evidence CiteLeak(const model::Job& job, const Pile& leak) {
  const bool finalized = job.processes[leak.process].mpi_phase >= MpiPhase::kFinalizing;
  return CiteSite(
      job, leak.process, leak.site, model::CountText(leak.live, model::Name(leak.kind)),
      fmt::format("{}{}", leak.made == 0 ? "" : fmt::format("of {} made, ", leak.made),
                  finalized ? "left at MPI_Finalize" : "still held when it was dumped"));
}

std::string_view LeakRemedy(HandleKind kind) {
  switch (kind) {
    case HandleKind::kCommunicator:
      return "MPI_Comm_free";
    case HandleKind::kWindow:
      return "MPI_Win_free";
    case HandleKind::kFile:
      return "MPI_File_close";
    case HandleKind::kDatatype:
      return "MPI_Type_free";
    case HandleKind::kGroup:
      return "MPI_Group_free";
    case HandleKind::kOperation:
      return "MPI_Op_free";
    default:
      return "MPI_Wait or MPI_Request_free";
  }
}

}  // namespace

std::vector<Finding> FindHandleLeaks(const Situation& situation) {
  const model::Job& job = situation.job;
  std::vector<Pile> leaks;
  for (const ProcessIndex index : MpiRanks(situation)) AddLeaks(job.processes[index], index, leaks);
  if (leaks.empty()) return {};
  std::ranges::stable_sort(leaks, std::greater(), &Pile::live);

  Finding finding = {.kind = FindingKind::kHandleLeak};
  for (const Pile& leak : leaks) {
    finding.culprits.push_back(leak.process);
    finding.evidence.push_back(CiteLeak(job, leak));
  }
  finding.culprits = Distinct(finding.culprits);
  const Evidence& worst = finding.evidence.front();
  const std::string handles =
      fmt::format("{} from {}{}", worst.detail, worst.call, AtSiteOf(worst));
  finding.summary =
      leaks.size() == 1
          ? fmt::format("{} had not released {}.", Who(job, finding.culprits), handles)
          : fmt::format("{} had not released handles: in one rank, as many as {}.",
                        Who(job, finding.culprits), handles);
  finding.advice = fmt::format("Call {} on each when done with it, or a longer run may run out.",
                               LeakRemedy(leaks.front().kind));
  return Only(std::move(finding));
}

}  // namespace uctrace::analysis
