// A made-up rank with a row in each table of uctrace.h, and a record of each kind.
#pragma once

#include <cstdint>

#include "tests/support/segment_builder.h"

namespace uctrace::test {

// Its region "solve" took this long, and 1 and 3 nanoseconds longer.
inline constexpr uint64_t kLongRegion = 100'000'000'000;

// Its ring of points and regions has wrapped. It has the objects "samples" and "../notes".
SegmentBuilder AnnotatedRank();

}  // namespace uctrace::test
