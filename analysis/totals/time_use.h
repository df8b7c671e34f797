// Where a rank's time went, from the totals of its call sites.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <vector>

#include "model/process.h"

namespace uctrace::analysis {

// Less waiting than this may be the scheduler's doing, and is not worth a user's attention.
inline constexpr double kNotableNs = 150e6;

// Of the thread that spent longest in MPI. In nanoseconds, as doubles, so that sums over a damaged
// dump cannot overflow. A call that has not returned counts nowhere, so a hang distorts nothing.
struct TimeUse {
  uint16_t thread = 0;
  const model::Thread* state = nullptr;  // That thread's, if the record has it.
  double run = 0;   // From the end of MPI_Init to MPI_Finalize, or else to its last call.
  double work = 0;  // The part of `run` that it did not wait: outside MPI, or in file access.
  double steady_work = 0;  // Without its longest stretch, which start-up or one hiccup may explain.
  double in_messages = 0;  // In sends, receives and probes.
  double in_requests = 0;  // In waits and tests.
  uint64_t fruitless_polls = 0;
  bool starts_messages = false;     // It makes requests other than for collectives.
  bool starts_collectives = false;  // It makes non-blocking collectives.
};

TimeUse TimeUseOf(const model::Process& process);

// When the thread last entered or left a call. Polls in vain do not count.
model::TimeNs LastCallTime(const model::Thread& thread);

std::string TimeSpentText(double ns);              // "1.5 s"
std::string ShareText(double part, double whole);  // "42%"

// Of an even number, the lower of the two in the middle. `values` must not be empty.
template <typename Value, typename Key = std::identity>
Value LowerMedian(std::vector<Value> values, Key key = {}) {
  const auto middle = values.begin() + (std::ssize(values) - 1) / 2;
  std::ranges::nth_element(values, middle, {}, key);
  return *middle;
}

// When it entered MPI_Init, or just before.
model::TimeNs MpiStartOf(const model::Process& process);

}  // namespace uctrace::analysis
