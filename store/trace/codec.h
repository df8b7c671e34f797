// The rows of a ring to and from the body of a trace's block. docs/format.md gives the layout.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "model/result.h"

namespace uctrace::store {

inline constexpr uint32_t kMostBlockRecords = 4096;

// How many such rows a block may hold; 0 if they cannot be encoded.
uint32_t MostRecordsOf(uint32_t row_size);

// Lossless for any bytes.
Result<std::string> EncodeRows(std::span<const std::byte> rows, uint32_t row_size);

Status DecodeRows(std::string_view untrusted, uint32_t records, uint32_t row_size,
                  std::vector<std::byte>& rows);

}  // namespace uctrace::store
