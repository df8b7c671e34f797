// The corrections that put all causes before their effects, as a system of difference constraints.
//
// Each instant of the evidence has one unknown: what to add to its time. Messages and
// synchronizations tie instants of different hosts together, and the limits of a clock's drift tie
// each instant to its neighbours on the same host.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "analysis/clocks/causality.h"

namespace uctrace::analysis {

// The least and the most by which a correction grows for each nanosecond of its host's clock.
struct Slopes {
  double least = -kMostDrift;
  double most = kMostDrift;
};

struct Tolerances {
  std::vector<Slopes> slopes;  // By host.
  double slack = 0;            // How long before its cause an effect may lie.
};

using Corrections = std::vector<double>;  // In nanoseconds, by instant.

enum class Direction : uint8_t { kLater, kEarlier };

class OrderGraph {
 public:
  OrderGraph(size_t hosts, const Causality& causality);

  size_t size() const { return times_.size(); }

  // A host's instants have consecutive indexes from this one on, in the order of time.
  size_t FirstOf(HostIndex host) const { return tracks_[host]; }
  std::span<const model::TimeNs> TimesOf(HostIndex host) const {
    return std::span(times_).subspan(tracks_[host], tracks_[host + 1] - tracks_[host]);
  }

  // Moves instants in one direction, each as little as it takes for all constraints to hold. One
  // that starts infinitely far back stays there unless something bounds it. Empty if the
  // constraints contradict each other.
  std::optional<Corrections> Relax(Corrections start, Direction direction,
                                   const Tolerances& tolerances) const;

 private:
  class Relaxation;

  // The edges of instant i are targets[first[i]] up to targets[first[i + 1]].
  struct Edges {
    std::vector<uint32_t> first;
    std::vector<uint32_t> targets;
  };

  size_t hosts_;
  // A track is a host's instants, or the one instant at which a synchronization was complete.
  std::vector<uint32_t> tracks_;  // Where each begins, and then the end of the last.
  std::vector<uint32_t> track_of_;
  std::vector<model::TimeNs> times_;
  Edges effects_;
  Edges causes_;
};

}  // namespace uctrace::analysis
