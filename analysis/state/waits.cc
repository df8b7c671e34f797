#include "analysis/state/waits.h"

#include <algorithm>
#include <iterator>

namespace uctrace::analysis {
namespace {

using model::Process;
using model::Thread;

// What a thread waits for. `whole` is false if there is more than the tables hold.
struct Awaited {
  std::vector<Operation> operations;
  bool whole = true;
};

void AddRequests(const Process& process, const Thread& thread, Awaited& awaited) {
  awaited.whole = awaited.whole && thread.untracked_requests == 0;
  for (const uint32_t index : thread.awaited) {
    const model::Request& request = process.requests[index];
    if (request.cancelled) awaited.whole = false;
    if (request.active && !request.cancelled) {
      awaited.operations.push_back(OperationOf(process, request));
    }
  }
}

Awaited OfPolls(const Process& process, const Thread& thread) {
  Awaited awaited;
  if (thread.retried) {  // At this instant its receive may not be posted, and a probe needs none.
    awaited.operations.push_back(OperationOf(process, *thread.retried));
    awaited.operations.back().kind = OpKind::kProbe;
  } else {
    AddRequests(process, thread, awaited);
  }
  for (const model::Event& poll : thread.polls) {
    if (process.op(poll.op).kind != OpKind::kWait) {
      awaited.operations.push_back(OperationOf(process, poll));
    }
  }
  // Those that found no room may be probes for anything.
  if (thread.more_polls || (thread.retried && thread.retries_others)) {
    const model::Event& last = thread.retried ? *thread.retried : thread.polls.back();
    awaited.operations.push_back({.kind = OpKind::kProbe,
                                  .op = last.op,
                                  .site = last.site,
                                  .comm = kWorldComm,
                                  .peer = kAnyPeer,
                                  .tag = kAnyTag});
  }
  return awaited;
}

// Of each channel's buffered sends, the last is the last to leave the buffer.
void AddBufferedSends(const Process& process, Awaited& awaited) {
  uint64_t made = 0;
  uint64_t found = 0;
  for (const model::Site& site : process.sites) {
    if (process.op(site.op).Has(kTraitBuffered)) made += site.count;
  }
  for (const model::Channel& channel : process.channels) {
    const model::OpId op = process.sites[channel.last_send_site].op;
    if (!process.op(op).Has(kTraitBuffered)) continue;
    found += channel.sends;
    awaited.operations.push_back({.kind = OpKind::kSend,
                                  .op = op,
                                  .site = channel.last_send_site,
                                  .detaching = true,
                                  .comm = channel.comm,
                                  .peer = channel.peer,
                                  .tag = channel.tag,
                                  .bytes = channel.last_send_bytes});
  }
  awaited.whole = found == made;  // Else a channel also carries sends of another mode.
}

Awaited OfCall(const Process& process, const Thread& thread) {
  Awaited awaited;
  const model::Op& op = process.op(thread.call->op);
  if (op.kind == OpKind::kWait) {
    AddRequests(process, thread, awaited);
  } else if (op.name.starts_with("MPI_Buffer_detach")) {
    AddBufferedSends(process, awaited);
  } else if (!op.Has(kTraitNonblocking) && !op.Has(kTraitPersistent)) {
    awaited.operations.push_back(OperationOf(process, *thread.call));
    if (awaited.operations[0].kind == OpKind::kSend) {
      awaited.operations[0].progress = thread.send_progress;
    }
    if (thread.receive) awaited.operations.push_back(OperationOf(process, *thread.receive));
  }
  return awaited;
}

// Where it is unknown which sends a library has buffered, it is not the large ones alone.
void DropSmallSendsBesideLarge(std::vector<Need>& needs) {
  constexpr uint64_t kSmall = 1 << 10;
  constexpr uint64_t kLarge = 64 << 10;
  const auto is_unmatched_send = [](const Need& need) {
    return need.unmatched && need.operation.kind == OpKind::kSend;
  };
  const auto is_large = [&](const Need& need) {
    return is_unmatched_send(need) && need.operation.bytes >= kLarge;
  };
  if (std::ranges::none_of(needs, is_large)) return;
  std::erase_if(needs, [&](const Need& need) {
    return is_unmatched_send(need) && need.certainty == Certainty::kPossible &&
           need.operation.bytes <= kSmall;
  });
}

class Builder {
 public:
  Builder(const model::Job& job, const std::vector<Activity>& activities, NeedFinder& finder,
          WaitGraph& graph)
      : job_(job), activities_(activities), finder_(finder), graph_(graph) {}

  // A process goes on as soon as one of its threads does.
  std::vector<Wait> Add(ProcessIndex index) {
    std::vector<Wait> waits;
    std::vector<Node> threads;
    for (const Thread* thread : activities_[index].waiting) {
      threads.push_back(AddThread(index, *thread, waits.emplace_back()));
    }
    graph_.Define(index, Gate::kAny, std::move(threads));
    return waits;
  }

 private:
  Node AddThread(ProcessIndex index, const Thread& thread, Wait& wait) {
    const Process& process = job_.processes[index];
    wait.polling = !thread.polls.empty() || thread.retried;
    const model::Event& call =
        thread.retried ? *thread.retried
        : wait.polling ? *std::ranges::max_element(thread.polls, {}, &model::Event::extra)
                       : *thread.call;
    const model::Op& op = process.op(call.op);
    wait.call = OperationOf(process, call);
    // A loop over several polls may end as soon as one of them succeeds.
    const bool tests_all = thread.polls.size() == 1 && op.name == "MPI_Testall";
    wait.any_of = op.Has(kTraitAnyOf) || (wait.polling && !tests_all);
    const Awaited awaited = wait.polling ? OfPolls(process, thread) : OfCall(process, thread);
    wait.whole = awaited.whole;
    for (const Operation& operation : awaited.operations) {
      Need need = finder_.NeedOf(index, operation);
      if (need.certainty == Certainty::kMet) {
        wait.met.push_back(operation);
      } else {
        wait.needs.push_back(std::move(need));
      }
    }
    const bool lasted = activities_[index].HasLasted();
    // If the wait has lasted, then at least one of its possible needs is real.
    wait.vague = std::ranges::count(wait.needs, Certainty::kDoubtful, &Need::certainty) > 0;
    const bool one_is_real =
        awaited.whole && (wait.vague ? activities_[index].IsStalled() : lasted);
    if (wait.any_of) return AnyOf(wait, one_is_real && wait.met.empty());

    // The tables of a live process are not read at one instant, so even proof takes time there.
    const bool provable = process.dump.death && !wait.polling && !activities_[index].is_late;
    if (!lasted && !provable) return Released();
    const Certainty least = lasted ? Certainty::kLasting : Certainty::kProven;
    const auto too_weak = [&](const Need& need) { return need.certainty < least; };
    if (std::ranges::all_of(wait.needs, too_weak)) {
      DropSmallSendsBesideLarge(wait.needs);
      wait.vague |= wait.needs.size() > 1;
      return AnyOf(wait, one_is_real);
    }
    std::erase_if(wait.needs, too_weak);
    wait.vague = false;
    return graph_.Add(Gate::kAll, NodesOf(wait));
  }

  static std::vector<Node> NodesOf(const Wait& wait) {
    std::vector<Node> nodes;
    std::ranges::transform(wait.needs, std::back_inserter(nodes), &Need::node);
    return nodes;
  }

  Node AnyOf(const Wait& wait, bool holds) {
    return holds && !wait.needs.empty() ? graph_.Add(Gate::kAny, NodesOf(wait)) : Released();
  }

  Node Released() { return graph_.Add(Gate::kAll, {}); }

  const model::Job& job_;
  const std::vector<Activity>& activities_;
  NeedFinder& finder_;
  WaitGraph& graph_;
};

bool IsWaiting(const Activity& activity) { return activity.stance == Stance::kWaiting; }

bool IsProvablyWaiting(const Activity& activity) {
  return IsWaiting(activity) && activity.other_threads == OtherThreads::kNone;
}

bool HasOutwaitedTimeout(const Activity& activity) {
  return IsWaiting(activity) && activity.Duration() >= activity.timeout;
}

// Asks the graph about different sets of processes that do not go on by themselves.
class Judge {
 public:
  Judge(const WaitGraph& graph, const std::vector<Activity>& activities)
      : graph_(graph), activities_(activities) {}

  template <typename Test>
  NodeSet Stuck(const Test& halted) const {
    NodeSet going(activities_.size());
    for (size_t i = 0; i < activities_.size(); ++i) going[i] = !halted(activities_[i]);
    return graph_.Stuck(going);
  }

  template <typename Test>
  std::vector<ProcessIndex> Among(const NodeSet& nodes, const Test& test) const {
    std::vector<ProcessIndex> processes;
    for (size_t i = 0; i < activities_.size(); ++i) {
      if (nodes[i] && test(activities_[i])) processes.push_back(i);
    }
    return processes;
  }

  template <typename Test>
  std::vector<ProcessIndex> Cycles(const Test& halted) const {
    return Among(graph_.Cycles(Stuck(halted)), halted);
  }

  // The ranks outside MPI that a stalled wait needs. A finalized rank cannot help it either.
  void FindOutsiders(Waits& waits) const {
    const NodeSet stuck = Stuck([](const Activity& one) {
      return one.stance == Stance::kFinalized ||
             ((IsWaiting(one) || one.stance == Stance::kOutside) && one.IsStalled());
    });
    const std::vector<ProcessIndex> victims = Among(stuck, HasOutwaitedTimeout);
    model::TimeNs from = INT64_MAX;
    model::TimeNs to = 0;
    for (const ProcessIndex victim : victims) {
      from = std::min(from, activities_[victim].since);
      to = std::max(to, activities_[victim].until);
    }
    // Dumps of a live job may be far apart, and the wait and the absence must be of one time.
    Blame(stuck, victims, waits, [&](const Activity& one) {
      return one.stance == Stance::kOutside &&
             std::min(one.until, to) - std::max(one.since, from) >= one.StallThreshold();
    });
  }

  // Whatever it was in the middle of, a stopped rank does not do its part.
  void FindStopped(Waits& waits) const {
    const NodeSet all(activities_.size(), true);
    const std::vector<ProcessIndex> stopped = Among(all, [](auto& one) { return one.stopped; });
    const std::vector<ProcessIndex> victims =
        Among(all, [](const Activity& one) { return !one.stopped && HasOutwaitedTimeout(one); });
    if (stopped.empty() || victims.empty()) return;
    waits.absent = stopped;
    waits.kept_waiting = victims;
  }

  // A wait that only finalized ranks could end never will, so it need not have timed out.
  void FindFinalized(Waits& waits) const {
    const auto waits_in_vain = [](const Activity& one) {
      return IsProvablyWaiting(one) ? one.HasLasted() : HasOutwaitedTimeout(one);
    };
    const auto is_finalized = [](const Activity& one) { return one.stance == Stance::kFinalized; };
    const NodeSet stuck =
        Stuck([&](const Activity& one) { return waits_in_vain(one) || is_finalized(one); });
    Blame(stuck, Among(stuck, waits_in_vain), waits, is_finalized);
  }

 private:
  template <typename Test>
  void Blame(const NodeSet& stuck, const std::vector<ProcessIndex>& victims, Waits& waits,
             const Test& is_absent) const {
    const std::vector<ProcessIndex> absent =
        Among(graph_.Needed({victims.begin(), victims.end()}, stuck), is_absent);
    if (absent.empty()) return;
    Merge(absent, waits.absent);
    Merge(Among(stuck, IsWaiting), waits.kept_waiting);
  }

  static void Merge(const std::vector<ProcessIndex>& more, std::vector<ProcessIndex>& into) {
    std::vector<ProcessIndex> both;
    std::ranges::set_union(more, into, std::back_inserter(both));
    into = std::move(both);
  }

  const WaitGraph& graph_;
  const std::vector<Activity>& activities_;
};

// In a cycle that a thread outside MPI could break, that thread is what the others wait for.
void BlameOutsideThreads(const std::vector<Activity>& activities, Waits& waits) {
  std::vector<ProcessIndex> absent;
  std::vector<ProcessIndex> victims;
  for (const ProcessIndex index : waits.suspected) {
    const Activity& activity = activities[index];
    if (!IsWaiting(activity) || !activity.IsStalled()) return;
    (activity.other_threads == OtherThreads::kOutside ? absent : victims).push_back(index);
  }
  if (absent.empty() || victims.empty()) return;
  waits.absent = std::move(absent);
  waits.kept_waiting = std::move(victims);
}

}  // namespace

Waits FindWaits(const model::Job& job, const Roster& roster, const CommIndex& comms,
                const MessageMatcher& matcher, const std::vector<Activity>& activities) {
  const auto may_be_waiting = [](const Activity& one) {
    return IsWaiting(one) || one.stance == Stance::kUnclearPolling;
  };
  Waits waits{std::vector<std::vector<Wait>>(job.processes.size())};
  WaitGraph graph(job.processes.size());
  NeedFinder finder(job, roster, comms, matcher, activities, graph);
  Builder builder(job, activities, finder, graph);
  for (const ProcessIndex index : roster.members()) {
    if (may_be_waiting(activities[index])) waits.of[index] = builder.Add(index);
  }
  const Judge judge(graph, activities);
  waits.deadlocked = judge.Cycles(IsProvablyWaiting);
  if (waits.deadlocked.empty()) {
    waits.suspected = judge.Cycles([&](const Activity& one) {
      return IsProvablyWaiting(one) || (may_be_waiting(one) && one.IsStalled());
    });
  }
  judge.FindOutsiders(waits);
  judge.FindFinalized(waits);
  judge.FindStopped(waits);
  if (waits.absent.empty()) BlameOutsideThreads(activities, waits);
  return waits;
}

}  // namespace uctrace::analysis
