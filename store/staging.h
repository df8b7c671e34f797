// A directory that is filled out of sight, and then appears whole.
#pragma once

#include <filesystem>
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
      : path_(std::exchange(other.path_, {})), files_(std::move(other.files_)) {}
  Staging& operator=(Staging&&) = delete;
  ~Staging();  // Removes it, unless it was moved.

  Status Add(const std::string& name, std::string_view content);
  Status Sync();

  // False if `target` is taken.
  Result<bool> TryMoveTo(const std::filesystem::path& target);

 private:
  explicit Staging(std::filesystem::path path) : path_(std::move(path)) {}

  std::filesystem::path path_;
  std::vector<File> files_;
};

// Removes the stagings in `parent` whose writers must be dead.
void RemoveStaleStagings(const std::filesystem::path& parent);

}  // namespace uctrace::store
