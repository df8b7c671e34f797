// A job's events, for readers that cannot hold them all.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "analysis/link/links.h"
#include "model/gap.h"

namespace uctrace::analysis {

// It belongs to a job whose tables are loaded, and gives all times on that job's clock.
class EventSource {
 public:
  // Process::texts are those of the piece. `gaps` has those found since the last piece, and each
  // is told no later than the events that follow it in its thread.
  using Take =
      std::function<void(std::span<const model::Event> events, std::span<const model::Gap> gaps)>;

  virtual ~EventSource() = default;

  // Gives all that is kept of one process, in pieces of bounded size. Each piece is ordered like
  // Process::events, and a thread's pieces follow each other in time. Only a call that caused more
  // than a piece holds comes after some of its effects. Damage becomes a gap.
  // A process may be read again, and several threads may each read a different one.
  virtual void Read(ProcessIndex process, const Take& take) = 0;

  // About how many events Read gives.
  virtual uint64_t Size(ProcessIndex process) const = 0;

  // Whether Read will tell of no gap, unless it finds damage.
  virtual bool IsWhole(ProcessIndex process) const = 0;
};

}  // namespace uctrace::analysis
