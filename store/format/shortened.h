// A snapshot with less of its rings.
#pragma once

#include <algorithm>

#include "recorder/abi_application.h"
#include "recorder/reader.h"

namespace uctrace::store {

// `first_needed` gives the oldest position that a ring must keep, by its index among the rings.
// It keeps its `least` newest records in any case.
template <typename FirstNeeded>
recorder::Snapshot Shortened(const recorder::Snapshot& whole, uint64_t least,
                             FirstNeeded first_needed) {
  recorder::Snapshot copy{whole.header, whole.taken, {}, whole.parts, whole.malformed_chunks};
  size_t rings = 0;
  for (const recorder::Chunk& chunk : whole.chunks) {
    uint64_t spare = 0;
    if (chunk.header.table == abi::Table::kRing) {
      spare = std::min(first_needed(rings++, chunk) - chunk.first_position,
                       chunk.size() - std::min(chunk.size(), least));
      if (abi::IsObjectRing(chunk.header)) spare = 0;  // It has the size that was asked for.
    }
    const auto first = chunk.rows.begin() + static_cast<ptrdiff_t>(spare * chunk.header.row_size);
    copy.chunks.push_back({chunk.header, {first, chunk.rows.end()}, chunk.first_position + spare});
  }
  return copy;
}

}  // namespace uctrace::store
