#pragma once

#include <cstdint>

#include "recorder/digest.h"

namespace uctrace::agent {

// A remote key grants access to a peer's memory, so only a digest of it is kept.
constexpr uint32_t DigestKey(uint64_t key) {
  return static_cast<uint32_t>(recorder::Mix(recorder::Mix(0, key), 0));
}

}  // namespace uctrace::agent
