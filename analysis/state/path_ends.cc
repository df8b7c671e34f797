#include "analysis/state/path_ends.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "analysis/state/fabric_errors.h"
#include "model/text.h"

namespace uctrace::analysis {
namespace {

void FindRoutes(const Situation& situation, ProcessIndex index, PathEnd& end) {
  const model::Process& process = situation.job.processes[index];
  std::vector<uint64_t> counts(process.uct_endpoints.size());
  for (const model::Traffic& traffic : process.traffic) counts[traffic.endpoint] += traffic.count;
  std::map<ProcessIndex, std::pair<bool, uint64_t>> best;
  for (uint32_t id = 1; id < process.uct_endpoints.size(); ++id) {
    const model::UctEndpoint& endpoint = process.uct_endpoints[id];
    const Route route{&process.interfaces[endpoint.interface], endpoint.error};
    if (!IsNetwork(*route.interface)) continue;
    const std::optional<ProcessIndex> peer = situation.links.UctPeer(index, id);
    if (!peer && route.error != 0) end.to_unknown = route;
    if (!peer || *peer == index) continue;
    const std::pair worth(route.error != 0, counts[id]);
    if (auto& known = best[*peer]; worth >= known) {
      known = worth;
      end.routes[*peer] = route;
    }
  }
}

uint64_t BytesUnderWay(const model::Process& process) {
  constexpr uint64_t kMost = uint64_t{1} << 40;  // Also stands for an unknown size.
  uint64_t bytes = 0;
  const auto add = [&](uint64_t more) { bytes = std::min(bytes + std::min(more, kMost), kMost); };
  for (const model::Request& request : process.requests) {
    if (request.active) add(request.bytes);
  }
  for (const model::Thread& thread : process.threads) {
    if (!thread.inside || !thread.call) continue;
    const OpKind kind = process.op(thread.call->op).kind;
    if (kind != OpKind::kWait && kind != OpKind::kProbe &&
        process.op(thread.call->op).name != "MPI_Barrier") {
      add(thread.call->bytes);
    }
    if (thread.receive) add(thread.receive->bytes);
  }
  return bytes;
}

// A rank that waits in MPI spins. One that does not is stopped, frozen or stuck in the kernel.
bool WasIdle(const Situation& situation, ProcessIndex index) {
  const Activity& activity = situation.activities[index];
  const model::Usage* last = nullptr;
  for (const model::Usage& sample :
       situation.job.processes[index].dump.usage | std::views::reverse) {
    const model::TimeNs time = situation.clocks.JobTime(index, sample.time);
    if (time > activity.until) continue;
    if (time < activity.since) break;
    if (last == nullptr) last = &sample;
    if (last->time - sample.time >= kSecond / 2) return last->cpu <= sample.cpu;
  }
  return false;
}

bool MovesMessages(const model::Process& process, const Wait& wait) {
  if (wait.call.kind == OpKind::kCollective) {
    const model::Comm* comm = model::FindComm(process, wait.call.comm);
    return comm != nullptr && comm->kind == HandleKind::kCommunicator &&
           wait.call.reduction != Reduction::kUser &&
           !process.op(wait.call.op).name.starts_with("MPI_File");
  }
  return wait.call.kind == OpKind::kSend || wait.call.kind == OpKind::kReceive ||
         wait.call.kind == OpKind::kProbe || wait.call.kind == OpKind::kWait;
}

void FindErrors(const Situation& situation, ProcessIndex index, PathEnd& end) {
  const Ends& ends = situation.ends;
  const bool killed = ends.first && ends.of[*ends.first].kind == EndKind::kKilled;
  for (const model::Failure& failure : situation.job.processes[index].failures) {
    const model::TimeNs time = situation.clocks.JobTime(index, failure.time);
    if ((killed && ends.moment != 0 && time >= ends.moment) || &failure == ends.of[index].failure ||
        FabricErrorOf(failure) || IsPortEvent(failure)) {
      continue;
    }
    if (!IsSocketError(failure)) {
      end.other_errors = true;
    } else if (end.socket_error == 0) {
      end.socket_error = time;
    }
  }
}

PathEnd PathEndOf(const Situation& situation, ProcessIndex index) {
  const model::Process& process = situation.job.processes[index];
  PathEnd end{.bytes = BytesUnderWay(process), .idle = WasIdle(situation, index)};
  end.uses_rma = std::ranges::any_of(process.sites, [&](const model::Site& site) {
    const OpKind kind = process.op(site.op).kind;
    return kind == OpKind::kPut || kind == OpKind::kGet || kind == OpKind::kAtomic;
  });
  FindRoutes(situation, index, end);
  FindErrors(situation, index, end);
  const End& fate = situation.ends.of[index];
  end.alive_until =
      fate.kind == EndKind::kAlive ? situation.clocks.JobTime(index, process.dump.time) : fate.time;
  const bool timed_by_daemon =
      fate.time != 0 && process.dump.death &&
      situation.clocks.JobTime(index, process.dump.death->time) == fate.time;
  end.surely_alive_until = end.alive_until - (timed_by_daemon ? 2 * kSecond : 0);
  const bool in_handler = process.fault && !process.fault->handler_returned &&
                          situation.clocks.JobTime(index, process.fault->time) <
                              situation.activities[index].until - kSecond;
  end.drives_ucx =
      situation.activities[index].stance == Stance::kWaiting && !end.idle && !in_handler &&
      std::ranges::any_of(situation.waits.of[index],
                          [&](const Wait& wait) { return MovesMessages(process, wait); });
  return end;
}

}  // namespace

const PathEnd& PathEnds::Of(ProcessIndex index) {
  const auto [entry, fresh] = known_.try_emplace(index);
  if (fresh) entry->second = PathEndOf(situation_, index);
  return entry->second;
}

Route PathEnds::Between(ProcessIndex from, ProcessIndex to) {
  const std::map<ProcessIndex, Route>& routes = Of(from).routes;
  const auto found = routes.find(to);
  return found == routes.end() ? Route{} : found->second;
}

bool PathEnds::AreRemote(ProcessIndex a, ProcessIndex b) {
  if (situation_.clocks.HostOf(a) != situation_.clocks.HostOf(b)) return true;
  // Within a host, UCX prefers shared memory, and an adapter loops its own packets back.
  const auto shares_memory = [&](ProcessIndex index) {
    return std::ranges::any_of(situation_.job.processes[index].interfaces, [](const auto& one) {
      return one.transport == "posix" || one.transport == "sysv" || one.transport == "xpmem";
    });
  };
  if (shares_memory(a) && shares_memory(b)) return false;
  const model::Interface* there = Between(a, b).interface;
  const model::Interface* back = Between(b, a).interface;
  return there != nullptr && back != nullptr && there->transport != "tcp" &&
         there->device != back->device;
}

}  // namespace uctrace::analysis
