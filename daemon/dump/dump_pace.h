// When a process's own requests for a dump are served. Each is followed by a dump, but those that
// come close together share one. No I/O.
#pragma once

#include <algorithm>
#include <chrono>
#include <optional>

#include "recorder/registration.h"

namespace uctrace::daemon {

class DumpPace {
 public:
  using Time = std::chrono::steady_clock::time_point;

  static constexpr std::chrono::seconds kFirstPause{1};
  static constexpr std::chrono::seconds kLongestPause{64};

  void Ask(Time now) {
    // The message also stands for the requests that the agent keeps to itself after it.
    covered_ = now + std::chrono::nanoseconds(abi::kQuietAfterRequestNs);
    if (due_) return;
    if (now >= rested_) pause_ = kFirstPause;
    due_ = std::max(covered_, rested_);
  }

  // Whether a request has not been served.
  bool open() const { return due_.has_value(); }

  // Empty also while a dump is being written.
  std::optional<Time> Due() const { return writing_ ? std::nullopt : due_; }

  void Begin(Time now) {
    writing_ = true;
    rested_ = now + pause_;
    pause_ = std::min(2 * pause_, kLongestPause);
    due_ = now < covered_ ? std::optional(rested_) : std::nullopt;
  }

  void Finish() { writing_ = false; }

 private:
  std::optional<Time> due_;
  Time covered_;  // A dump after this serves all requests so far.
  Time rested_;   // The end of the pause after the last dump.
  std::chrono::seconds pause_ = kFirstPause;
  bool writing_ = false;
};

}  // namespace uctrace::daemon
