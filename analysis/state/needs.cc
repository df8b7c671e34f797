#include "analysis/state/needs.h"

#include <algorithm>
#include <array>
#include <iterator>

#include "analysis/names.h"
#include "model/text.h"

namespace uctrace::analysis {
namespace {

using model::Process;

// A thread that was killed just as its receive returned has counted it, but is still inside.
bool IsStillPosted(const Process& process, const Operation& receive) {
  if (receive.peer < 0 || receive.tag < 0) return false;
  const auto key = std::tuple(receive.comm, receive.peer, receive.tag);
  const auto rows = std::ranges::equal_range(process.channels, key, {}, [](const auto& row) {
    return std::tuple(row.comm, row.peer, row.tag);
  });
  return !rows.empty() && rows.front().posted > rows.front().received;
}

Certainty OfUnmatchedSend(const model::Op& op, const Operation& send) {
  if (op.Has(kTraitSynchronous)) return Certainty::kProven;
  // A standard send may be eager, and then ends unmatched.
  return send.progress == SendProgress::kPending ? Certainty::kLasting : Certainty::kPossible;
}

// These wait for other processes, but the tables may not say for which.
bool WaitsForSomeMember(std::string_view name) {
  constexpr std::array kNames = {"MPI_Win_wait", "MPI_Win_test",     "MPI_Win_start",
                                 "MPI_Win_lock", "MPI_Win_lock_all", "MPI_Comm_create_group"};
  return std::ranges::find(kNames, name) != kNames.end();
}

}  // namespace

NeedFinder::NeedFinder(const model::Job& job, const Roster& roster, const CommIndex& comms,
                       const MessageMatcher& matcher, const std::vector<Activity>& activities,
                       WaitGraph& graph)
    : job_(job),
      roster_(roster),
      comms_(comms),
      matcher_(matcher),
      activities_(activities),
      graph_(graph),
      groups_(job, activities, graph),
      epochs_(job, roster, comms),
      unknown_(graph.Add(Gate::kAll, {})) {}

Need NeedFinder::NeedOf(ProcessIndex process, const Operation& operation) {
  switch (operation.kind) {
    case OpKind::kSend:
    case OpKind::kReceive:
    case OpKind::kProbe:
      return OfMessage(process, operation);
    case OpKind::kCollective:
      return OfCollective(process, operation);
    default:
      if (const std::optional<Partners> partners = epochs_.PartnersOf(process, operation)) {
        return OfEpoch(operation, *partners);
      }
      return OfOther(process, operation);
  }
}

Node NeedFinder::PeerNode(ProcessIndex process, const Operation& message) {
  if (message.peer != kAnyPeer) return roster_.Find(message.peer).value_or(unknown_);
  const CommGroup* group = comms_.GroupOf(process, message.comm);
  if (group == nullptr || !IsComplete(*group)) return unknown_;
  return groups_.AnySender(*group, *model::FindComm(job_.processes[process], message.comm));
}

// Most transports move data only while both ends are inside MPI.
Need NeedFinder::OfProgress(const Operation& operation, Certainty certainty) const {
  const std::optional<ProcessIndex> peer = roster_.Find(operation.peer);
  if (!peer || !activities_[*peer].IsAway()) return {operation};
  return {operation, certainty, static_cast<Node>(*peer), model::PeerText(operation.peer)};
}

Need NeedFinder::OfMessage(ProcessIndex process, const Operation& message) {
  const model::Op& op = job_.processes[process].op(message.op);
  const bool sends = message.kind == OpKind::kSend;
  if (message.peer == kNullPeer || (op.Has(kTraitBuffered) && !message.detaching) ||
      (sends && message.progress == SendProgress::kDone)) {
    return {message};
  }
  const bool moves_data_only = message.kind == OpKind::kReceive && op.Has(kTraitMatched);
  const Match match = moves_data_only ? Match::kMatched : matcher_.MatchOf(process, message);
  if (match == Match::kMatched) {
    const bool unfinished = message.progress == SendProgress::kPending;
    return OfProgress(message, unfinished ? Certainty::kLasting : Certainty::kPossible);
  }
  Need need{message, Certainty::kDoubtful, PeerNode(process, message),
            model::PeerText(message.peer), match == Match::kUnmatched};
  if (match == Match::kUnsure) return need;
  if (sends) {
    need.certainty = OfUnmatchedSend(op, message);
  } else {
    const bool proven =
        message.kind == OpKind::kReceive && IsStillPosted(job_.processes[process], message);
    need.certainty = proven ? Certainty::kProven : Certainty::kLasting;
  }
  return need;
}

Need NeedFinder::OfCollective(ProcessIndex process, const Operation& call) {
  const Process& self = job_.processes[process];
  const model::Op& op = self.op(call.op);
  const CommGroup* group = comms_.GroupOf(process, call.comm);
  const model::Comm* own = model::FindComm(self, call.comm);
  if (group == nullptr || !own->has_identity || call.number == 0) {
    return {call, Certainty::kPossible, unknown_, "unknown ranks"};
  }
  const Laggards* laggards = groups_.NotIn(*group, call.number);
  // A member that has started a non-blocking collective does its part only while inside MPI.
  const bool blocks = !op.Has(kTraitNonblocking) && !op.Has(kTraitPersistent);
  const std::optional<Node> absentee = groups_.AnyAbsentee(*group);
  const bool lacks_progress = !blocks && absentee;
  const bool complete = IsComplete(*group);
  if (laggards == nullptr) {
    if (!complete) return {call, Certainty::kPossible, unknown_, "ranks without a record"};
    if (lacks_progress) return {call, Certainty::kPossible, *absentee, "ranks outside MPI"};
    return op.name == "MPI_Intercomm_create" ? OfOther(process, call) : Need{call};
  }

  // A library may skip a collective that moves nothing, and the v forms hide their sizes.
  const bool moves_data = call.bytes != 0 && call.bytes != kUnknownBytes;
  if (!own->inter) {
    if (op.Has(kTraitNeedsAll) || (op.Has(kTraitToRoot) && call.peer == self.rank && moves_data)) {
      const bool proven = moves_data || op.name.find("arrier") != std::string::npos;
      // Among several requests, one that was skipped cannot be told from one that is pending.
      const bool lasting = blocks || op.name == "MPI_Comm_idup";
      const Certainty short_of_proof = lasting ? Certainty::kLasting : Certainty::kPossible;
      return {call, proven ? Certainty::kProven : short_of_proof, laggards->all, laggards->name};
    }
    const std::optional<ProcessIndex> root = roster_.Find(call.peer);
    const model::Comm* at_root = root ? comms_.Translate(process, call.comm, *root) : nullptr;
    if (op.Has(kTraitFromRoot) && at_root != nullptr && at_root->has_identity &&
        at_root->collectives < call.number) {
      return {call, moves_data ? Certainty::kProven : Certainty::kPossible,
              static_cast<Node>(*root), model::PeerText(call.peer)};
    }
  }
  // Which of the laggards it needs depends on the library's algorithm.
  Node node = lacks_progress ? graph_.Add(Gate::kAny, {laggards->any, *absentee}) : laggards->any;
  if (!complete) node = unknown_;
  return {call, Certainty::kPossible, node, laggards->name};
}

Need NeedFinder::OfEpoch(const Operation& call, const Partners& partners) {
  const auto need = [&](Certainty certainty, Gate gate, const std::vector<ProcessIndex>& whom) {
    return Need{call, certainty, graph_.Add(gate, {whom.begin(), whom.end()}),
                GroupPhrase(job_, whom)};
  };
  if (partners.are_origins && !partners.missing.empty()) {
    return need(Certainty::kLasting, Gate::kAll, partners.missing);
  }
  // Which call of an access epoch waits for which target is up to the library, and so is the
  // order in which MPI_Win_complete tells them. Beyond that, a partner only has to make progress.
  std::vector<ProcessIndex> whom = partners.are_origins ? partners.closing : partners.missing;
  if (whom.empty()) {
    std::ranges::copy_if(partners.committed, std::back_inserter(whom),
                         [&](ProcessIndex partner) { return activities_[partner].IsAway(); });
  }
  return whom.empty() ? Need{call} : need(Certainty::kPossible, Gate::kAny, whom);
}

Need NeedFinder::OfOther(ProcessIndex process, const Operation& call) {
  if (Need need = OfProgress(call, Certainty::kPossible); need.certainty != Certainty::kMet) {
    return need;
  }
  const std::string& name = job_.processes[process].op(call.op).name;
  const bool bridges = name == "MPI_Intercomm_create";
  const CommGroup* group = comms_.GroupOf(process, bridges ? kWorldComm : call.comm);
  // All members may well be in such a call at once, so only a stall shows that it is stuck.
  if (!(bridges || WaitsForSomeMember(name)) || group == nullptr || !IsComplete(*group) ||
      !activities_[process].IsStalled()) {
    return {call};
  }
  if (name.starts_with("MPI_Win_lock")) {
    if (const std::optional<Node> holder = groups_.AnyLockHolder(*group)) {
      return {call, Certainty::kPossible, *holder, "the lock's holder"};
    }
  }
  return {call, Certainty::kDoubtful, groups_.AnyMember(*group), "some other rank"};
}

}  // namespace uctrace::analysis
