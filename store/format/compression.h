// zstd frames with checksums. Any thread may call these.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "model/result.h"

namespace uctrace::store {

enum class Packing : uint8_t {
  kFast,   // A dying job dumps all ranks of a node at once, so speed counts for more than size.
  kTight,  // For the small dumps that every healthy rank of a site leaves.
};

Result<std::string> Compress(std::string_view bytes, Packing packing = Packing::kFast);

// The caller bounds `size`, which the frame must come to exactly.
Result<std::string> Decompress(std::string_view frame, uint64_t size);

}  // namespace uctrace::store
