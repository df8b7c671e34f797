// Running one of Slurm's commands, or one of ours, for its output.
#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "model/result.h"

namespace uctrace::cli {

bool IsOnPath(const std::string& program);

struct ToolOutput {
  std::string out;
  std::string err;
};

// The error names the program, and has the last line of its complaint.
Result<ToolOutput> RunTool(const std::vector<std::string>& words, std::chrono::seconds patience);

// Those that are not empty.
std::vector<std::string> LinesOf(const std::string& text);

}  // namespace uctrace::cli
