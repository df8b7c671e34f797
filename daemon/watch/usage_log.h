// A process's memory and CPU time over its life, in bounded room. No I/O.
#pragma once

#include <vector>

#include "model/dump.h"

namespace uctrace::daemon {

class UsageLog {
 public:
  // The newest samples all stay, and older ones are thinned out.
  void Add(const model::Usage& sample) {
    if (samples_.size() == kMost) {
      size_t kept = 1;
      for (size_t i = 1; i < kMost; ++i) {
        if (i % 2 == 0 || i >= kMost / 2) samples_[kept++] = samples_[i];
      }
      samples_.resize(kept);
    }
    samples_.push_back(sample);
  }

  const std::vector<model::Usage>& samples() const { return samples_; }

 private:
  static constexpr size_t kMost = 32;

  std::vector<model::Usage> samples_;
};

}  // namespace uctrace::daemon
