// A writer whose every row follows from its number, so that a reader can tell a torn one.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "recorder/reader.h"

namespace uctrace::test {

// Each step appends a packed record, and now and then rewrites a guarded row or adds to a table.
// `ready` is called when the segment is set up. `steps` counts those that are complete.
[[noreturn]] void WriteNumberedForever(uint32_t ring_capacity, uint64_t& steps,
                                       const std::function<void()>& ready);

struct NumberedCheck {
  std::string fault;   // Empty if every record and row is whole and in its place.
  uint64_t first = 0;  // The records that the snapshot holds: from this one up to `end`.
  uint64_t end = 0;
  uint64_t table_steps = 0;  // The steps that the growing table has room to account for.
  bool unsettled = false;    // A guarded row was changing, and is left out.
};
NumberedCheck CheckNumbered(const recorder::Snapshot& snapshot);

}  // namespace uctrace::test
