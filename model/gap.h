// A stretch of a thread's history that is missing.
#pragma once

#include <cstdint>

#include "model/event.h"

namespace uctrace::model {

enum class GapCause : uint8_t {
  kWrapped,    // The job was not traced, and the ring holds only the newest records.
  kOutrun,     // The job was traced, but the ring wrapped before the daemon had read it.
  kSizeLimit,  // The trace had reached its limit, or the disk was full.
  kDamaged,
};

struct Gap {
  GapCause cause = GapCause::kWrapped;
  uint16_t thread = 0;    // The slot; 0 for a trace object.
  uint64_t position = 0;  // Of the first missing record.
  uint64_t records = 0;
  TimeNs start = 0;  // They were written between these.
  TimeNs end = 0;
};

}  // namespace uctrace::model
