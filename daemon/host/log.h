// The daemon's log. It keeps spdlog's headers, which are slow to compile, in one file.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "model/result.h"

namespace uctrace::daemon {

// Without a file, all goes to standard error. With one, only warnings go there too.
void StartLog(const std::string& file, bool verbose);

// Goes on in the file that has the log's name now. If there can be none, it keeps the old one.
void ReopenLog();

// All escape control characters.
void LogDetail(std::string_view message);  // What healthy jobs cause. Only for a verbose log.
void LogInfo(std::string_view message);
void LogWarning(std::string_view message);
void LogWarnings(std::string_view lines);  // For text of our own, with a warning on each line.

// For what a user can cause at will. Past a few in a minute, their messages are only counted.
void LogRefusal(uint32_t uid, std::string_view message);
inline constexpr uint32_t kUnknownUser = UINT32_MAX;

}  // namespace uctrace::daemon
