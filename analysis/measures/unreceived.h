// Messages that one rank has sent and another has not received, from both ranks' totals.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "analysis/finding.h"
#include "analysis/situation.h"

namespace uctrace::analysis {

struct Unreceived {
  ProcessIndex sender = 0;
  ProcessIndex receiver = 0;
  // The sender's. Null where lost rows leave only the total between the two ranks.
  const model::Channel* channel = nullptr;
  uint64_t sent = 0;
  // A lower bound: every receive that may have taken one of them is held to have done so. The two
  // dumps are compared as they are, although one may be older.
  uint64_t count = 0;
};

// By receiver, then by sender.
std::vector<Unreceived> FindUnreceived(const Situation& situation);

// The sender's side: the channel's last send.
Evidence CiteSender(const model::Job& job, const Unreceived& messages);

}  // namespace uctrace::analysis
