// A directory that is filled out of sight, and then appears whole.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "model/result.h"
#include "store/file.h"

namespace uctrace::store {

class Staging {
 public:
  // Also creates `parent`, which must be on the file system of the final place.
  static Result<Staging> Create(const std::filesystem::path& parent);

  Staging(Staging&& other) noexcept
      : path_(std::exchange(other.path_, {})),
        directory_(std::move(other.directory_)),
        files_(std::move(other.files_)) {}
  Staging& operator=(Staging&&) = delete;
  ~Staging();  // Removes it, unless it was moved.

  const std::filesystem::path& path() const { return path_; }
  Status Add(const std::string& name, std::string_view content);
  Status Sync();

  // False if `target` is taken.
  Result<bool> TryMoveTo(const std::filesystem::path& target);

 private:
  Staging(std::filesystem::path path, File directory)
      : path_(std::move(path)), directory_(std::move(directory)) {}

  std::filesystem::path path_;
  File directory_;  // Locked, to show that its writer lives.
  std::vector<File> files_;
};

// How the names of this host's stagings begin, until it boots again.
std::string OwnStagingPrefix();

// Removes the stagings in `parent` whose writers must be dead: this host's at once, and those of
// other hosts after a day.
void RemoveStaleStagings(const std::filesystem::path& parent);

}  // namespace uctrace::store
