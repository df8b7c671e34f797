// Which tags the messages have that one rank has sent another and that were not received, where the
// rows of some tags have been retired.
//
// The two ends' sums over all tags differ by exactly those messages. That confirms a guess, and the
// likely ones are few: the sends that are pending, the most recent, one tag, or a run of tags.
#pragma once

#include <map>
#include <optional>
#include <span>

#include "model/process.h"

namespace uctrace::analysis {

// One end of the messages from a sender to a receiver on a communicator.
struct ChannelEnd {
  const model::Process& process;
  uint32_t comm;
  int32_t peer;
  std::span<const model::Channel> rows;  // Of all tags.
};

// How many there are of each tag. Empty if that cannot be told.
std::optional<std::map<int32_t, uint64_t>> UnreceivedTags(const ChannelEnd& sent,
                                                          const ChannelEnd& received);

}  // namespace uctrace::analysis
