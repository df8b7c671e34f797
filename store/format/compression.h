// zstd frames with checksums. Any thread may call these.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "model/result.h"

namespace uctrace::store {

Result<std::string> Compress(std::string_view bytes);

// The caller bounds `size`, which the frame must come to exactly.
Result<std::string> Decompress(std::string_view frame, uint64_t size);

}  // namespace uctrace::store
