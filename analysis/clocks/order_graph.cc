#include "analysis/clocks/order_graph.h"

#include <algorithm>
#include <numeric>
#include <queue>
#include <utility>

namespace uctrace::analysis {
namespace {

// Far below any network's latency. It keeps a cause ahead of its effect when times are rounded.
constexpr double kLeastTransitNs = 10;
constexpr double kRoundingNs = 0.01;
constexpr uint32_t kNone = UINT32_MAX;
// A search that has not converged after this many visits to each instant is going round in a cycle.
constexpr size_t kMostPasses = 4096;

using Pairs = std::vector<std::pair<uint32_t, uint32_t>>;

std::vector<Instant> InstantsOf(const Causality& causality) {
  std::vector<Instant> instants;
  for (const MessagePair& pair : causality.message_pairs) {
    instants.push_back(pair.sent);
    instants.push_back(pair.received);
  }
  for (const SynchronizingCollective& synchronization : causality.synchronizations) {
    instants.insert(instants.end(), synchronization.entries.begin(), synchronization.entries.end());
    instants.insert(instants.end(), synchronization.exits.begin(), synchronization.exits.end());
  }
  std::sort(instants.begin(), instants.end());
  instants.erase(std::unique(instants.begin(), instants.end()), instants.end());
  return instants;
}

void Index(const Pairs& pairs, size_t size, std::vector<uint32_t>& first,
           std::vector<uint32_t>& targets) {
  first.assign(size + 1, 0);
  for (const auto& [from, to] : pairs) ++first[from];
  std::partial_sum(first.begin(), first.end(), first.begin());
  targets.resize(pairs.size());
  for (const auto& [from, to] : pairs) targets[--first[from]] = to;
}

}  // namespace

// Bellman and Ford's search, a whole track at a time: the rounds that it needs then depend on the
// hops between hosts, and not on the number of instants.
class OrderGraph::Relaxation {
 public:
  Relaxation(const OrderGraph& graph, Corrections start, Direction direction,
             const Tolerances& tolerances)
      : graph_(graph),
        edges_(direction == Direction::kLater ? graph.effects_ : graph.causes_),
        sign_(direction == Direction::kLater ? 1 : -1),
        tolerances_(tolerances),
        values_(std::move(start)),
        pushed_by_(values_.size(), kNone),
        moved_(values_.size(), 1),
        queued_(graph.tracks_.size() - 1, 1) {}

  std::optional<Corrections> Run() {
    for (uint32_t track = 0; track < queued_.size(); ++track) queue_.push(track);
    for (size_t visits = 0, passes = 0; !queue_.empty(); queue_.pop()) {
      visits += Visit(queue_.front());
      if (visits <= values_.size()) continue;
      visits = 0;
      if (++passes > kMostPasses || HasCycle()) return std::nullopt;
    }
    return std::move(values_);
  }

 private:
  bool Push(uint32_t from, uint32_t to, double difference) {
    const double bound = values_[from] + difference;
    if (sign_ * bound <= sign_ * values_[to] + kRoundingNs) return false;
    values_[to] = bound;
    pushed_by_[to] = from;
    moved_[to] = 1;
    return true;
  }

  double Between(uint32_t from, uint32_t to) const {
    return static_cast<double>(graph_.times_[to] - graph_.times_[from]);
  }

  // Returns how many instants it looked at.
  size_t Visit(uint32_t track) {
    queued_[track] = 0;
    const uint32_t first = graph_.tracks_[track];
    const uint32_t end = graph_.tracks_[track + 1];
    if (track < graph_.hosts_ && first < end) {
      const Slopes& slopes = tolerances_.slopes[track];
      const double onward = sign_ > 0 ? slopes.least : slopes.most;
      const double back = sign_ > 0 ? slopes.most : slopes.least;
      for (uint32_t i = first; i + 1 < end; ++i) Push(i, i + 1, onward * Between(i, i + 1));
      for (uint32_t i = end - 1; i > first; --i) Push(i, i - 1, back * Between(i, i - 1));
    }
    const double pair = sign_ * (kLeastTransitNs - tolerances_.slack);
    for (uint32_t from = first; from < end; ++from) {
      if (std::exchange(moved_[from], 0) == 0) continue;
      for (uint32_t edge = edges_.first[from]; edge < edges_.first[from + 1]; ++edge) {
        const uint32_t to = edges_.targets[edge];
        if (!Push(from, to, pair - Between(from, to))) continue;
        const uint32_t other = graph_.track_of_[to];
        if (std::exchange(queued_[other], 1) == 0) queue_.push(other);
      }
    }
    return end - first;
  }

  // Instants that have pushed each other would go on doing so for ever.
  bool HasCycle() const {
    std::vector<uint32_t> reached_from(values_.size(), kNone);
    for (uint32_t start = 0; start < values_.size(); ++start) {
      uint32_t at = start;
      for (; at != kNone && reached_from[at] == kNone; at = pushed_by_[at]) {
        reached_from[at] = start;
      }
      if (at != kNone && reached_from[at] == start) return true;
    }
    return false;
  }

  const OrderGraph& graph_;
  const Edges& edges_;
  double sign_;
  const Tolerances& tolerances_;
  Corrections values_;
  std::vector<uint32_t> pushed_by_;
  std::vector<uint8_t> moved_;  // Since its edges were last followed.
  std::vector<uint8_t> queued_;
  std::queue<uint32_t> queue_;
};

OrderGraph::OrderGraph(size_t hosts, const Causality& causality)
    : hosts_(hosts), tracks_(hosts + 1) {
  for (const Instant& instant : InstantsOf(causality)) {
    times_.push_back(instant.time);
    track_of_.push_back(instant.host);
    ++tracks_[instant.host + 1];
  }
  std::partial_sum(tracks_.begin(), tracks_.end(), tracks_.begin());
  const auto index_of = [&](const Instant& instant) {
    const std::span<const model::TimeNs> times = TimesOf(instant.host);
    const auto offset = std::ranges::lower_bound(times, instant.time) - times.begin();
    return static_cast<uint32_t>(FirstOf(instant.host) + offset);
  };
  Pairs pairs;
  for (const MessagePair& pair : causality.message_pairs) {
    pairs.emplace_back(index_of(pair.sent), index_of(pair.received));
  }
  for (const SynchronizingCollective& synchronization : causality.synchronizations) {
    if (synchronization.entries.empty() || synchronization.exits.empty()) continue;
    const auto complete = static_cast<uint32_t>(times_.size());
    times_.push_back(synchronization.entries.front().time);
    track_of_.push_back(static_cast<uint32_t>(tracks_.size() - 1));
    tracks_.push_back(complete + 1);
    for (const Instant& entry : synchronization.entries)
      pairs.emplace_back(index_of(entry), complete);
    for (const Instant& exit : synchronization.exits) pairs.emplace_back(complete, index_of(exit));
  }
  Index(pairs, size(), effects_.first, effects_.targets);
  for (auto& [from, to] : pairs) std::swap(from, to);
  Index(pairs, size(), causes_.first, causes_.targets);
}

std::optional<Corrections> OrderGraph::Relax(Corrections start, Direction direction,
                                             const Tolerances& tolerances) const {
  return Relaxation(*this, std::move(start), direction, tolerances).Run();
}

}  // namespace uctrace::analysis
