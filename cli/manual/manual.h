// Man pages and shell completion, made from what the commands say about themselves.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "cli/command.h"

namespace uctrace::cli {

struct ManualOption {
  std::vector<std::string> names;  // "-o", "--output"; for a positional, "PATH".
  std::string value;               // Empty for a flag.
  std::string help;
  bool repeated = false;
};

struct ManualEntry {
  Help help;
  std::vector<ManualOption> options;
  std::vector<ManualOption> positionals;
  bool takes_command = false;
};

using Manual = std::vector<ManualEntry>;

std::string OverviewPage(const Manual& manual);
std::string CommandPage(const ManualEntry& entry);
std::string BashCompletion(const Manual& manual);
std::string ZshCompletion(const Manual& manual);

// Writes all of these below `share`, laid out as in /usr/share.
Status WriteManual(const std::filesystem::path& share);

// `text` with each `from` replaced.
std::string Replaced(std::string text, std::string_view from, std::string_view to);

}  // namespace uctrace::cli
