// Files that tests make and read. These helpers throw on failure, which fails the running test.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace uctrace::test {

// A new directory with a short path, so that sockets fit in it. Removed with all that it holds.
class ScratchDirectory {
 public:
  ScratchDirectory();
  ~ScratchDirectory();
  ScratchDirectory(const ScratchDirectory&) = delete;
  ScratchDirectory& operator=(const ScratchDirectory&) = delete;

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(const std::filesystem::path& name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
};

std::string ReadFile(const std::filesystem::path& path);

// Replaces the file, and creates the directories above it.
void WriteFile(const std::filesystem::path& path, std::string_view content);

// The number of the one line that ends in the comment "// @marker". A relative `source` is taken
// from the repository's root.
int MarkedLine(const std::filesystem::path& source, std::string_view marker);

}  // namespace uctrace::test
