// What may be said of a process as one end of a path through the network.
#pragma once

#include <cstdint>
#include <map>
#include <unordered_map>

#include "analysis/situation.h"

namespace uctrace::analysis {

// How a process sends to one peer: by an endpoint that failed, or else by its busiest.
struct Route {
  const model::Interface* interface = nullptr;
  int32_t error = 0;
};

struct PathEnd {
  std::map<ProcessIndex, Route> routes;  // Only those over a network, by peer.
  Route to_unknown;                      // An endpoint that failed, and whose peer is not known.
  uint64_t bytes = 0;                    // Of the calls and requests that it has under way.
  bool uses_rma = false;                 // Then more may be under way.
  // On the job's clock. Its end began no earlier than `alive_until`, unless its daemon was slow to
  // notice; `surely_alive_until` allows for that. Both are 0 if unknown.
  model::TimeNs alive_until = 0;
  model::TimeNs surely_alive_until = 0;
  bool idle = false;          // It used no CPU time at the end of its standstill.
  bool drives_ucx = false;    // It waits in a call in which MPI moves messages.
  bool other_errors = false;  // It met errors which the network does not explain.
  model::TimeNs socket_error = 0;
};

// Works each process out when it is first asked for.
class PathEnds {
 public:
  explicit PathEnds(const Situation& situation) : situation_(situation) {}

  const PathEnd& Of(ProcessIndex index);
  Route Between(ProcessIndex from, ProcessIndex to);

  // Whether their messages leave the adapter.
  bool AreRemote(ProcessIndex a, ProcessIndex b);

 private:
  const Situation& situation_;
  std::unordered_map<ProcessIndex, PathEnd> known_;
};

}  // namespace uctrace::analysis
