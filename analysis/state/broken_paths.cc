#include "analysis/state/broken_paths.h"

#include <algorithm>
#include <array>
#include <csignal>
#include <set>
#include <utility>

#include "analysis/state/fabric_errors.h"
#include "analysis/state/path_ends.h"
#include "analysis/state/stall.h"

namespace uctrace::analysis {
namespace {

// No timeout of a network is shorter, so a peer that died within it is not the cause.
constexpr model::DurationNs kShortestSilence = 200 * kMillisecond;
// UCX waits longer than this by default, which leaves room for the error of the clocks.
constexpr model::DurationNs kUsualSilence = 2 * kSecond;
// From an error to the end that it causes. UCX prints a backtrace first.
constexpr model::DurationNs kLongestAftermath = 30 * kSecond;
// The dumps that one command asks for are not taken at one instant.
constexpr model::DurationNs kOneRound = 2 * kSecond;
// A transfer shows no progress while the adapter moves it. This allows for 10 MB/s.
constexpr model::DurationNs kTimePerByte = 100;
// UCX copies less than this before it gives it to a socket, so a bad buffer would be a fault.
constexpr uint64_t kLeastZeroCopy = 2 << 10;
// Every MPI sends this much without waiting for the receiver.
constexpr uint64_t kSurelyEager = 256;

// Of these, the tables would show it if the members disagreed on a size.
bool HasComparedArguments(std::string_view name) {
  constexpr std::array kNames = {"MPI_Barrier",   "MPI_Allreduce", "MPI_Bcast",  "MPI_Reduce",
                                 "MPI_Allgather", "MPI_Alltoall",  "MPI_Gather", "MPI_Scatter"};
  return std::ranges::find(kNames, name) != kNames.end();
}

bool MayComeFromUcx(const model::Failure& failure) {
  return failure.name == "MPI_ERR_OTHER" || failure.name == "MPI_ERR_INTERN";
}

class PathFinder {
 public:
  explicit PathFinder(const Situation& situation)
      : situation_(situation), ends_(situation), overdue_(OverdueWaiters(situation)) {}

  std::vector<BrokenPath> Find() && {
    const std::vector<ProcessIndex>& members = situation_.roster.members();
    for (const ProcessIndex index : members) AddReported(index);
    if (const auto first = situation_.ends.FirstIf(EndKind::kError)) AddFailedCall(*first);
    for (const EndKind kind : {EndKind::kCrash, EndKind::kAbort}) {
      if (const auto first = situation_.ends.FirstIf(kind)) AddTimeoutsBeforeEnd(*first);
    }
    if (overdue_.empty()) return std::move(paths_);
    for (const ProcessIndex index : members) AddFailedEndpoints(index);
    for (const ProcessIndex index : overdue_) {
      for (const Wait& wait : situation_.waits.of[index]) AddLostMessage(index, wait);
    }
    std::set<const CommGroup*> tried;
    for (const ProcessIndex index : overdue_) {
      for (const Wait& wait : situation_.waits.of[index]) {
        if (paths_.empty()) AddStuckCollective(index, wait, tried);
      }
    }
    return std::move(paths_);
  }

 private:
  const model::Process& ProcessAt(ProcessIndex index) const {
    return situation_.job.processes[index];
  }

  bool IsOverdue(ProcessIndex index) const { return std::ranges::binary_search(overdue_, index); }

  // One that finalizes closes its endpoints, and one that is stopped does not answer.
  bool TakesPart(ProcessIndex index) const {
    const MpiPhase phase = ProcessAt(index).mpi_phase;
    return (phase == MpiPhase::kStarting || phase == MpiPhase::kRunning) &&
           !situation_.activities[index].stopped;
  }

  // Whether the peer could have answered when `index` gave up on it, at `time` or before.
  bool CouldAnswer(ProcessIndex index, ProcessIndex peer, model::TimeNs time, bool is_timeout) {
    const PathEnd& end = ends_.Of(peer);
    const bool frozen = end.idle && situation_.activities[peer].stance == Stance::kWaiting;
    if (!TakesPart(peer) || frozen || end.alive_until == 0) return false;
    const model::DurationNs error = situation_.clocks.ErrorBetween(index, peer, time);
    if (!is_timeout) return end.surely_alive_until - error > time;
    return end.alive_until + std::min(kShortestSilence, kUsualSilence - error) > time;
  }

  // Whether anything but the network may have broken or held up their connection.
  bool HaveOtherTrouble(ProcessIndex a, ProcessIndex b) {
    const model::TimeNs halted =
        std::max(situation_.activities[a].since, situation_.activities[b].since);
    const uint64_t bytes = std::max(ends_.Of(a).bytes, ends_.Of(b).bytes);
    const bool zero_copy = bytes >= kLeastZeroCopy || ends_.Of(a).uses_rma || ends_.Of(b).uses_rma;
    const model::DurationNs at_once = kSecond / 2 + static_cast<int64_t>(bytes) * kTimePerByte;
    return std::ranges::any_of(std::array{std::pair(a, b), std::pair(b, a)}, [&](auto pair) {
      const PathEnd& end = ends_.Of(pair.first);
      const Route route = ends_.Between(pair.first, pair.second);
      // A socket rejects a bad buffer at once, and gives up on a route only after a while.
      const bool bad_buffer =
          zero_copy && end.socket_error != 0 && end.socket_error - halted < at_once;
      const bool refused = route.error != 0 && route.interface->transport != "tcp" &&
                           !IsTimeout(*route.interface, route.error);
      return end.other_errors || bad_buffer || refused;
    });
  }

  // Neither can have learned of it from the other's death.
  bool BothNoticed(ProcessIndex a, ProcessIndex b) {
    return ends_.Between(a, b).error != 0 && ends_.Between(b, a).error != 0 && TakesPart(a) &&
           TakesPart(b) && !ends_.Of(a).idle && !ends_.Of(b).idle;
  }

  // Worlds close their connections when they disconnect from each other.
  bool MayBeTheNetwork(ProcessIndex a, ProcessIndex b) {
    return ProcessAt(a).first_rank == ProcessAt(b).first_rank && ends_.AreRemote(a, b) &&
           !HaveOtherTrouble(a, b);
  }

  void Add(BrokenPath path) {
    if (path.to.size() == 1) {
      const ProcessIndex peer = path.to.front();
      if (!pairs_.insert(std::minmax(path.from, peer)).second) return;
      path.near = ends_.Between(path.from, peer).interface;
      path.far = ends_.Between(peer, path.from).interface;
    }
    paths_.push_back(std::move(path));
  }

  // Whether an error at this time came before the job's end, and the process did not get over it.
  bool WasFatal(ProcessIndex index, model::TimeNs time) const {
    const Ends& ends = situation_.ends;
    if (ends.first && (ends.moment == 0 || time > ends.moment + kShortestSilence)) return false;
    const End& end = ends.of[index];
    if (end.time - time < kLongestAftermath && MayHaveEndedOver(index, time)) return true;
    return IsOverdue(index) && situation_.activities[index].since < time + kSecond;
  }

  bool MayHaveEndedOver(ProcessIndex index, model::TimeNs time) const {
    const model::Process& process = ProcessAt(index);
    const End& end = situation_.ends.of[index];
    if (end.kind == EndKind::kError) {
      return end.failure == nullptr || MayComeFromUcx(*end.failure) || FabricErrorOf(*end.failure);
    }
    const bool aborted =
        end.kind == EndKind::kAbort ||
        (end.kind == EndKind::kCrash && process.fault && process.fault->signal == SIGABRT);
    return aborted && std::ranges::none_of(process.threads, [&](const model::Thread& thread) {
             return thread.call && process.op(thread.call->op).kind != OpKind::kAbort &&
                    situation_.clocks.JobTime(index, thread.call->time) > time + kSecond;
           });
  }

  void AddReported(ProcessIndex index) {
    const std::optional<FabricError> error = FirstFabricError(ProcessAt(index));
    if (!error) return;
    const model::TimeNs time = situation_.clocks.JobTime(index, error->time);
    if (!WasFatal(index, time)) return;
    const auto is_cut_off = [&](ProcessIndex peer) {
      if (error->is_timeout) return CouldAnswer(index, peer, time, true);
      return MayBeTheNetwork(index, peer) &&
             (BothNoticed(index, peer) || CouldAnswer(index, peer, time, false));
    };
    const std::vector<ProcessIndex> peers = FailedPeers(index);
    const Route unknown = ends_.Of(index).to_unknown;
    if (!peers.empty() && unknown.error == 0) {
      if (!std::ranges::all_of(peers, is_cut_off)) return;
      for (const ProcessIndex peer : peers)
        Add({.from = index, .to = {peer}, .reason = error->reason});
      return;
    }
    // It may have been any rank. One such error says all there is, and each costs a pass over all.
    if (!error->is_timeout || situation_.roster.missing() > 0 || std::exchange(tried_all_, true))
      return;
    std::vector<ProcessIndex> others = situation_.roster.members();
    std::erase(others, index);
    if (others.empty() || !std::ranges::all_of(others, is_cut_off)) return;
    if (others.size() > 1) others.clear();
    Add({.from = index, .to = others, .near = unknown.interface, .reason = error->reason});
  }

  std::vector<ProcessIndex> FailedPeers(ProcessIndex index) {
    std::vector<ProcessIndex> peers;
    for (const auto& [peer, route] : ends_.Of(index).routes) {
      if (route.error != 0) peers.push_back(peer);
    }
    return peers;
  }

  // Open MPI's error does not pass on what UCX said.
  void AddFailedCall(ProcessIndex index) {
    const End& end = situation_.ends.of[index];
    if (end.failure == nullptr || !MayComeFromUcx(*end.failure) ||
        ends_.Of(index).to_unknown.error != 0) {
      return;
    }
    const std::vector<ProcessIndex> peers = FailedPeers(index);
    const auto is_cut_off = [&](ProcessIndex peer) {
      const Route route = ends_.Between(index, peer);
      return MayBeTheNetwork(index, peer) &&
             (BothNoticed(index, peer) ||
              CouldAnswer(index, peer, end.time, IsTimeout(*route.interface, route.error)));
    };
    if (!std::ranges::all_of(peers, is_cut_off)) return;
    for (const ProcessIndex peer : peers) AddFailedEndpoint(index, peer);
  }

  // MPICH may crash over an endpoint that has timed out, of which UCX 1.22 logs nothing.
  void AddTimeoutsBeforeEnd(ProcessIndex index) {
    if (FirstFabricError(ProcessAt(index)) || ends_.Of(index).to_unknown.error != 0) return;
    const std::vector<ProcessIndex> peers = FailedPeers(index);
    const auto is_cut_off = [&](ProcessIndex peer) {
      const Route route = ends_.Between(index, peer);
      return IsTimeout(*route.interface, route.error) && MayBeTheNetwork(index, peer) &&
             CouldAnswer(index, peer, situation_.ends.of[index].time, true);
    };
    if (!std::ranges::all_of(peers, is_cut_off)) return;
    for (const ProcessIndex peer : peers) AddFailedEndpoint(index, peer);
  }

  void AddFailedEndpoint(ProcessIndex index, ProcessIndex peer) {
    const Route route = ends_.Between(index, peer);
    Add({.from = index,
         .to = {peer},
         .reason =
             IsTimeout(*route.interface, route.error) ? "endpoint timeout" : "connection lost"});
  }

  // The tables do not say when an endpoint failed, and the end of a job also fails endpoints.
  void AddFailedEndpoints(ProcessIndex index) {
    if (!TakesPart(index)) return;
    for (const ProcessIndex peer : FailedPeers(index)) {
      if ((!IsOverdue(index) && !IsOverdue(peer)) || !MayBeTheNetwork(index, peer)) continue;
      const Route route = ends_.Between(index, peer);
      const model::TimeNs seen = situation_.activities[index].until;
      const bool before_any_end =
          situation_.ends.first ? IsTimeout(*route.interface, route.error) && IsOverdue(index) &&
                                      CouldAnswer(index, peer, seen - kOneRound, true)
                                : CouldAnswer(index, peer, seen - kOneRound, false);
      if (before_any_end || BothNoticed(index, peer)) AddFailedEndpoint(index, peer);
    }
  }

  // For how long both were ready to move their messages; 0 if that is not too long, or if anything
  // but the network may hold them up, such as a kernel that hangs on a GPU.
  model::DurationNs WaitedInVain(ProcessIndex a, ProcessIndex b, uint64_t transfers = 1) {
    const Activity& one = situation_.activities[a];
    const Activity& other = situation_.activities[b];
    for (const ProcessIndex index : {a, b}) {
      if (!TakesPart(index) || !ends_.Of(index).drives_ucx || !ProcessAt(index).gpu_traffic.empty())
        return 0;
    }
    const model::DurationNs both =
        std::min(one.until, other.until) - std::max(one.since, other.since);
    const double transfer = static_cast<double>(std::max(ends_.Of(a).bytes, ends_.Of(b).bytes)) *
                            static_cast<double>(transfers) * kTimePerByte;
    const bool too_long = static_cast<double>(both - one.StallThreshold()) >= transfer;
    return too_long && !HaveOtherTrouble(a, b) ? both : 0;
  }

  // A matched receive may have ended long ago, unless nothing else can hold the wait up.
  static bool IsHeldByNoRank(const Wait& wait) {
    return wait.whole && std::ranges::all_of(wait.needs, [&](const Need& need) {
             return !wait.any_of && need.operation.kind == OpKind::kSend &&
                    need.certainty == Certainty::kPossible && need.operation.bytes <= kSurelyEager;
           });
  }

  void AddLostMessage(ProcessIndex index, const Wait& wait) {
    if (!IsHeldByNoRank(wait)) return;
    BrokenPath path{.from = index};
    size_t messages = 0;
    for (const Operation& message : wait.met) {
      const bool sends = message.kind == OpKind::kSend;
      if (!sends && message.kind != OpKind::kReceive && message.kind != OpKind::kProbe) return;
      if (message.peer == kNullPeer || message.progress == SendProgress::kDone ||
          ProcessAt(index).op(message.op).Has(kTraitBuffered)) {
        continue;
      }
      const std::optional<ProcessIndex> peer = situation_.roster.Find(message.peer);
      const model::DurationNs waited = peer ? WaitedInVain(index, *peer) : 0;
      if (waited == 0) return;
      if (!ends_.AreRemote(index, *peer)) continue;
      path.to.push_back(*peer);
      path.waited = messages++ == 0 ? waited : std::min(path.waited, waited);
      if (!path.stuck || !sends) path.stuck = message;
    }
    if (path.to.empty()) return;
    std::ranges::sort(path.to);
    path.to.erase(std::ranges::unique(path.to).begin(), path.to.end());
    Add(std::move(path));
  }

  void AddStuckCollective(ProcessIndex index, const Wait& wait, std::set<const CommGroup*>& tried) {
    if (wait.call.kind != OpKind::kCollective || !wait.needs.empty() ||
        !situation_.disagreements.empty() ||
        !HasComparedArguments(ProcessAt(index).op(wait.call.op).name)) {
      return;
    }
    const CommGroup* group = situation_.comms.GroupOf(index, wait.call.comm);
    if (group == nullptr || group->front().row->inter || !tried.insert(group).second) return;
    BrokenPath path{.from = index, .stuck = wait.call, .waited = INT64_MAX};
    for (const CommMember& member : *group) {
      path.waited = std::min(path.waited, WaitedInVain(index, member.process, group->size()));
      if (path.waited == 0) return;
      if (ends_.AreRemote(index, member.process)) path.to.push_back(member.process);
    }
    if (!path.to.empty()) Add(std::move(path));
  }

  const Situation& situation_;
  PathEnds ends_;
  const std::vector<ProcessIndex> overdue_;
  std::vector<BrokenPath> paths_;
  std::set<std::pair<ProcessIndex, ProcessIndex>> pairs_;
  bool tried_all_ = false;
};

}  // namespace

std::vector<BrokenPath> FindBrokenPaths(const Situation& situation) {
  return PathFinder(situation).Find();
}

}  // namespace uctrace::analysis
