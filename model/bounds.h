// What every reader of untrusted input keeps values within.
#pragma once

#include <algorithm>
#include <cstdint>

namespace uctrace {

// Tools size their tables by ranks, so a larger claim is taken for garbage.
inline constexpr int32_t kMaxRanks = 1 << 24;

// Of times and durations. It leaves room to add and subtract them.
inline constexpr int64_t kMaxNs = int64_t{1} << 61;

inline int64_t BoundedNs(uint64_t ns) {
  return static_cast<int64_t>(std::min<uint64_t>(ns, kMaxNs));
}

}  // namespace uctrace
