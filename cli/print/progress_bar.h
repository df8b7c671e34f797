// One line on stderr that shows how far some work has come, if stderr is a terminal.
#pragma once

#include <atomic>
#include <cstdint>
#include <string>
#include <thread>

#include "jobs/observer.h"

namespace uctrace::cli {

// Nothing else may be printed while it exists. It leaves no trace.
class ProgressBar : public jobs::Progress {
 public:
  ProgressBar(std::string label, uint64_t total, Unit unit);

  void Advance(uint64_t amount) override { done_ += amount; }

 private:
  std::string Amount(uint64_t done) const;
  std::string Line() const;
  void Show(const std::stop_token& stop) const;

  const std::string label_;
  const uint64_t total_;
  const Unit unit_;
  std::atomic<uint64_t> done_ = 0;
  std::jthread painter_;
};

}  // namespace uctrace::cli
