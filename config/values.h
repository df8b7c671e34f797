// Values as people type them. Each error completes "KEY: ".
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "model/event.h"
#include "model/result.h"
#include "recorder/units.h"

namespace uctrace::config {

Result<uint64_t> ReadCount(std::string_view text);
Result<uint64_t> ReadSize(std::string_view text);
Result<uint64_t> ReadSize(std::string_view text, const recorder::SizeSetting& setting);
Result<model::DurationNs> ReadDuration(std::string_view text);
// A bare number counts seconds, and `max_age = 30` must not cost a month of dumps.
Result<model::DurationNs> ReadAge(std::string_view text);
Result<std::string> ReadAbsolutePath(std::string_view text);
Result<std::string> ReadSocket(std::string_view text);
Result<uint16_t> ReadPort(std::string_view text);
// "HOST:PORT", "[::1]:PORT" or nothing.
Result<std::string> ReadEndpoint(std::string_view text);

}  // namespace uctrace::config
