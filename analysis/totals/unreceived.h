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
  uint64_t sent = 0;  // 0 if the older messages of its tag may be in a retired row.
  // A lower bound: every receive that may have taken one of them is held to have done so. The two
  // dumps are compared as they are, although one may be older.
  uint64_t count = 0;
};

// By receiver, then by sender.
std::vector<Unreceived> FindUnreceived(const Situation& situation);

// Replaces each total between two ranks with its tags, where the sums of retired tags tell them.
void NameRetiredTags(const Situation& situation, std::vector<Unreceived>& all);

struct BlamedSenders {
  Finding finding;  // With the senders as culprits, each cited at its channel's last send.
  std::vector<ProcessIndex> receivers;
  uint64_t count = 0;  // Of all the messages.
};
BlamedSenders BlameSenders(const model::Job& job, FindingKind kind,
                           const std::vector<Unreceived>& all);

}  // namespace uctrace::analysis
