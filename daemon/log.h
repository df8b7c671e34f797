// The daemon's log. It keeps spdlog's headers, which are slow to compile, in main.cc.
#pragma once

#include <string_view>

namespace uctrace::daemon {

// Both escape control characters.
void LogInfo(std::string_view message);
void LogWarning(std::string_view message);

}  // namespace uctrace::daemon
