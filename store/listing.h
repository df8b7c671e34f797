// Looking at directories from which something may be removed. A path that ends in a symbolic link
// is never followed.
#pragma once

#include <sys/stat.h>

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "model/result.h"

namespace uctrace::store {

std::optional<struct stat> StatusOf(const std::filesystem::path& path);  // Or it sets errno.

bool IsRealDirectory(const std::filesystem::path& path);
bool IsOwnDirectory(const std::filesystem::path& path);  // And it belongs to this user.

// In no order. A directory that does not exist has none.
Result<std::vector<std::string>> NamesIn(const std::filesystem::path& directory);

// What lies in an event directory.
struct EventFiles {
  std::vector<std::string> own;  // Regular files with uctrace's names. The manifest is the last.
  bool has_others = false;
  uint64_t bytes = 0;  // Allocated to the directory and to `own`.
};
Result<EventFiles> ListEventFiles(const std::filesystem::path& directory);

uint64_t AllocatedBytes(const struct stat& status);
// The dumps of a traced process share one file.
uint64_t BytesPerLink(const struct stat& status);

}  // namespace uctrace::store
