// Where other programs find the segments. The agent does not use it.
#pragma once

#include <cstdint>
#include <string>

#include "recorder/abi.h"

namespace uctrace::recorder {

inline constexpr char kSegmentFolder[] = "/dev/shm/";

// How the names of this user's segments begin.
inline std::string SegmentPrefixOf(uint32_t uid) {
  return abi::kSegmentPrefix + std::to_string(uid) + ".";
}

}  // namespace uctrace::recorder
