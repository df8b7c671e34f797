// What the application says about itself through uctrace.h.
//
// Its events have Layer::kApplication, and Event::key indexes Process::labels. By kind:
//  - kPoint: `extra` has the bits of its value.
//  - kRegion: one event when it begins, and one with kFlagCompletion when it ends. The time of the
//    second is the end, and its `duration` reaches back to the beginning.
//  - kObjectRecord: the label is the trace object's name, and `extra` indexes Process::texts.
#pragma once

#include <bit>
#include <cstdint>
#include <string>

#include "model/event.h"

namespace uctrace::model {

using LabelId = uint32_t;  // Indexes Process::labels; 0 is "none".

// One thread's lifetime totals of a point's values, or of a region's durations in nanoseconds.
struct LabelTotal {
  LabelId label = 0;
  OpKind kind = OpKind::kPoint;
  uint16_t thread = 0;
  uint64_t count = 0;  // Of a region: how often it has ended.
  double mean = 0;
  double squares = 0;  // The sum of the squared deviations from the mean.
  double least = 0;
  double most = 0;
  uint32_t open = 0;       // Regions that have begun and not ended.
  TimeNs open_since = 0;   // Of the outermost of those.
  uint64_t unmatched = 0;  // Ends without a beginning.
};

// A named ring of the application's.
struct TraceObject {
  LabelId label = 0;
  std::string fields;    // Of its typed records, as declared; empty if it holds text.
  uint64_t records = 0;  // Ever written.
  uint64_t capacity = 0;
  uint64_t cut_short = 0;  // Records that were too long.
};

inline double ValueOf(const Event& point) { return std::bit_cast<double>(point.extra); }

}  // namespace uctrace::model
