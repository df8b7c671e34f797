// A small hash that is the same on every host. Stored digests depend on it: it must not change.
#pragma once

#include <cstddef>
#include <cstdint>

namespace uctrace::recorder {

constexpr uint64_t Mix(uint64_t digest, uint64_t value) {
  digest = (digest ^ value) * 0x9e3779b97f4a7c15 + 1;
  return digest ^ (digest >> 32);
}

inline uint64_t DigestBytes(const void* data, size_t size, uint64_t digest = 0) {
  for (size_t i = 0; i < size; ++i) digest = Mix(digest, static_cast<const uint8_t*>(data)[i]);
  return digest;
}

constexpr uint64_t DigestText(const char* text, uint64_t digest = 0) {
  for (; *text != '\0'; ++text) digest = Mix(digest, static_cast<uint8_t>(*text));
  return digest;
}

}  // namespace uctrace::recorder
