// The environment of a recorded command.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "model/result.h"

namespace uctrace::cli {

// A copy of this process's own, which stays as it is.
class Environment {
 public:
  Environment();

  void Set(std::string_view name, std::string_view value);

  // Adds the agent of this installation to LD_PRELOAD.
  Status PreloadAgent();

  const std::vector<std::string>& entries() const { return entries_; }

 private:
  void Append(const char* name, std::string_view element);

  std::vector<std::string> entries_;
};

}  // namespace uctrace::cli
