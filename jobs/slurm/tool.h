// Running a command, such as Slurm's, for its output.
#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "model/result.h"

namespace uctrace::jobs {

bool IsOnPath(const std::string& program);

struct ToolOutput {
  std::string out;
  std::string err;
};

// The error names the program, and has the last line of its complaint.
Result<ToolOutput> RunTool(const std::vector<std::string>& words, std::chrono::seconds timeout);

// Those that are not empty.
std::vector<std::string> LinesOf(const std::string& text);

}  // namespace uctrace::jobs
