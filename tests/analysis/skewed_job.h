// A simulated job on hosts whose clocks are off by known amounts.
#pragma once

#include <cstdint>
#include <random>
#include <vector>

#include "analysis/clocks/clocks.h"
#include "model/job.h"

namespace uctrace::test {

struct Skew {
  model::DurationNs offset = 0;
  double drift = 0;

  // What the clock shows at a true time, which counts from the job's start.
  model::TimeNs At(model::DurationNs time) const;
};

// Its times are true ones.
struct Delivery {
  int32_t sender = 0;
  int32_t receiver = 0;
  model::DurationNs sent = 0;
  model::DurationNs received = 0;
};

// Each operation takes place after all earlier ones of its ranks.
class SkewedJob {
 public:
  // Rank r runs on host r % skews.size().
  SkewedJob(int32_t ranks, std::vector<Skew> skews, uint32_t seed = 1);

  void Compute(int32_t rank, model::DurationNs length) { now_[rank] += length; }
  void Message(int32_t sender, int32_t receiver, int32_t tag = 0, bool wildcard = false);
  // Two nonblocking receives of one channel, of which the second is waited for first.
  void CrossedMessages(int32_t sender, int32_t receiver, int32_t tag);
  // A message that is sent now, and never received.
  void StrayMessage(int32_t sender, int32_t receiver, int32_t tag);
  // Unless `synchronises`, each rank leaves at once.
  void Collective(const char* op, uint64_t bytes, bool synchronises);
  void RandomStep();

  // Kills all ranks. Each ring keeps only its newest `capacity` events.
  model::Job Finish(size_t capacity = SIZE_MAX);

  const Skew& SkewOf(size_t rank) const { return skews_[rank % skews_.size()]; }
  const std::vector<Delivery>& deliveries() const { return deliveries_; }
  model::DurationNs end() const;
  int64_t Pick(int64_t least, int64_t most);

 private:
  model::Event Begin(int32_t rank, const char* op, int32_t peer, int32_t tag);
  void End(int32_t rank, model::Event call, model::DurationNs earliest);
  model::Channel& ChannelOf(int32_t rank, int32_t peer, int32_t tag);
  model::DurationNs Send(int32_t sender, int32_t receiver, int32_t tag);
  model::DurationNs Latency() { return Pick(500, 20'000); }

  std::vector<Skew> skews_;
  std::mt19937_64 random_;
  model::Job job_;
  std::vector<model::DurationNs> now_;
  std::vector<Delivery> deliveries_;
};

// Also by the events that the job holds.
analysis::Clocks ClocksByRings(const model::Job& job);

}  // namespace uctrace::test
