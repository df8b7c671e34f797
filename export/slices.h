// Turns events into what timeline formats demand: slices that nest, in a time that never goes back.
#pragma once

#include <cstdint>

#include "export/feed.h"

namespace uctrace::exports {

// A row of the timeline: a thread, and those that took over its ring after it had ended.
// Slot 0 is for what the application wrote without a thread's ring.
struct Lane {
  uint16_t slot = 0;
  int32_t tid = 0;  // Of its first thread; 0 if unknown.
};

// In each lane, times do not fall and are not before the span, and every Enter gets its Leave.
class Canvas {
 public:
  virtual ~Canvas() = default;

  virtual void BeginProcess(ProcessIndex process, analysis::TimeSpan span) = 0;
  // An MPI call, a run of polls, or a region. Both get the same item.
  virtual void Enter(Lane lane, model::TimeNs time, const Item& item) = 0;
  virtual void Leave(Lane lane, model::TimeNs time, const Item& item) = 0;
  // Anything else, also another layer's call, which need not nest with MPI's. A completion comes
  // inside the call that saw it, and a part inside its call.
  virtual void Instant(Lane lane, model::TimeNs time, const Item& item) = 0;
  // Events may follow that are before its end, such as those of the application's rings.
  virtual void Gap(Lane lane, analysis::TimeSpan span, const model::Gap& gap) = 0;
  virtual void EndProcess(model::TimeNs time) = 0;  // No lane has a later one.
  virtual bool failed() const = 0;
};

// - Slices are cut to the scope, and what is still open ends with its process.
// - A region that ends while a younger one is open splits that one in two.
// - The end of a region whose beginning is lost is an instant.
// - The polls of a run, which in truth took turns, lie one after another from its start.
Tally Draw(const Input& input, Canvas& canvas);

}  // namespace uctrace::exports
