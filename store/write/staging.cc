#include "store/write/staging.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <ctime>

#include "store/format/layout.h"
#include "store/listing.h"
#include "store/write/host_notes.h"

namespace uctrace::store {
namespace {

namespace fs = std::filesystem;

// Other hosts share the path, with other clocks, and their locks cannot be relied on.
constexpr time_t kStaleSeconds = time_t{24} * 3600;
// Aging may take a directory that has just been made for one that was left behind.
constexpr int kAttempts = 100;

Status SyncDirectory(const fs::path& path) {
  const Result<File> directory = File::OpenDirectory(path);
  return directory ? directory->Sync() : directory.error();
}

void RemoveIfStale(const fs::path& staging, bool of_this_host) {
  const std::optional<struct stat> status = StatusOf(staging);
  if (!status || !S_ISDIR(status->st_mode) || status->st_uid != geteuid()) return;
  const bool old = status->st_mtime < time(nullptr) - kStaleSeconds;
  if (!old && !of_this_host) return;
  const Result<File> directory = File::OpenDirectory(staging);
  if (!directory) return;
  const File::Lock lock = directory->TryLock();
  if (lock == File::Lock::kHeldByAnother || (lock == File::Lock::kUnsupported && !old)) return;
  // A writer that was only stopped for a day must fail, and not publish the remains.
  const fs::path aside = staging.native() + "~";
  std::error_code ignored;
  fs::remove_all(rename(staging.c_str(), aside.c_str()) == 0 ? aside : staging, ignored);
}

}  // namespace

std::string OwnStagingPrefix() {
  return fmt::format("{}{:016x}_", kStagingPrefix, BootTag(OwnHost(), OwnBoot()));
}

Result<Staging> Staging::Create(const fs::path& parent) {
  if (const Status made = MakeDirectories(parent); !made) return made.error();
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    std::string path = parent / (OwnStagingPrefix() + "XXXXXX");
    if (mkdtemp(path.data()) == nullptr) return SystemError(errno);
    Result<File> directory = File::OpenDirectory(path);
    if (!directory && rmdir(path.c_str()) == 0) return directory.error();
    if (directory && directory->TryLock() != File::Lock::kHeldByAnother && StatusOf(path)) {
      return Staging(path, std::move(*directory));
    }
  }
  return SystemError(EAGAIN);
}

Staging::~Staging() {
  files_.clear();  // NFS keeps a file that is open, and so its directory.
  std::error_code ignored;
  if (!path_.empty()) fs::remove_all(path_, ignored);
}

Status Staging::Add(const std::string& name, std::string_view content) {
  Result<File> file = File::Create(path_ / name, content);
  if (!file) return file.error();
  files_.push_back(std::move(*file));
  return Ok{};
}

Status Staging::Sync() {
  for (const File& file : files_) {
    if (Status synced = file.Sync(); !synced) return synced;
  }
  files_.clear();
  return directory_.Sync();
}

Result<bool> Staging::TryMoveTo(const fs::path& target) {
  for (int attempt = 1;; ++attempt) {
    if (const Status made = MakeDirectories(target.parent_path()); !made) return made.error();
    if (rename(path_.c_str(), target.c_str()) == 0) break;
    if (errno == EEXIST || errno == ENOTEMPTY) return false;
    if ((errno != ENOENT && errno != ESTALE) || attempt == kAttempts) return SystemError(errno);
  }
  const fs::path old_parent = std::exchange(path_, {}).parent_path();
  // The dump is there now. To report a failure would only make the caller write it again.
  static_cast<void>(SyncDirectory(target.parent_path()));
  static_cast<void>(SyncDirectory(old_parent));
  return true;
}

void RemoveStaleStagings(const fs::path& parent) {
  const Result<std::vector<std::string>> names = NamesIn(parent / "");
  if (!names) return;
  const std::string own = OwnStagingPrefix();
  for (const std::string& name : *names) {
    if (name.starts_with(kStagingPrefix)) RemoveIfStale(parent / name, name.starts_with(own));
  }
}

}  // namespace uctrace::store
