// What is known to have happened before what, each instant by the clock of its own host.
#pragma once

#include <cstdint>
#include <vector>

#include "model/event.h"

namespace uctrace::analysis {

using HostIndex = uint32_t;

// How fast two hosts' clocks are taken to run apart at most. Quartz is good to 50 ppm either way.
inline constexpr double kMostDrift = 100e-6;

struct Instant {
  HostIndex host = 0;
  model::TimeNs time = 0;

  auto operator<=>(const Instant&) const = default;
};

struct MessagePair {
  Instant sent;
  Instant received;
};

// Every entry came before every exit.
struct SynchronizingCollective {
  std::vector<Instant> entries;
  std::vector<Instant> exits;
};

struct Causality {
  std::vector<MessagePair> message_pairs;
  std::vector<SynchronizingCollective> synchronizations;
};

}  // namespace uctrace::analysis
