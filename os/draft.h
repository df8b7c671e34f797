// A file or folder under a passing name, which must not outlive the program.
#pragma once

#include <filesystem>

namespace uctrace::os {

// Removes what is at its path when it goes, or when SIGINT, SIGTERM, SIGHUP or SIGQUIT ends the
// program. One exists at a time, and only the thread that made it writes there.
class Draft {
 public:
  // Picks a hidden name beside `target`, and creates nothing.
  explicit Draft(const std::filesystem::path& target);
  ~Draft();
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;

  const std::filesystem::path& path() const { return path_; }

 private:
  const std::filesystem::path path_;
};

}  // namespace uctrace::os
