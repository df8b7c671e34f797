#include "store/staging.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <ctime>

#include "store/layout.h"

namespace uctrace::store {
namespace {

namespace fs = std::filesystem;

// Other hosts share the path, with other clocks, and their locks cannot be relied on.
constexpr time_t kStaleSeconds = time_t{24} * 3600;

Status SyncDirectory(const fs::path& path) {
  const Result<File> directory = File::OpenDirectory(path);
  return directory ? directory->Sync() : directory.error();
}

}  // namespace

Result<Staging> Staging::Create(const fs::path& parent) {
  if (const Status made = MakeDirectories(parent); !made) return made.error();
  std::string path = (parent / kStagingPrefix).string() + "XXXXXX";
  if (mkdtemp(path.data()) == nullptr) return SystemError(errno);
  return Staging(path);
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
  return SyncDirectory(path_);
}

Result<bool> Staging::TryMoveTo(const fs::path& target) {
  if (const Status made = MakeDirectories(target.parent_path()); !made) return made.error();
  if (rename(path_.c_str(), target.c_str()) != 0) {
    if (errno == EEXIST || errno == ENOTEMPTY) return false;
    return SystemError(errno);
  }
  const fs::path old_parent = std::exchange(path_, {}).parent_path();
  // The dump is there now. To report a failure would only make the caller write it again.
  static_cast<void>(SyncDirectory(target.parent_path()));
  static_cast<void>(SyncDirectory(old_parent));
  return true;
}

void RemoveStaleStagings(const fs::path& parent) {
  std::error_code error;
  for (fs::directory_iterator entry(parent, error), end; entry != end; entry.increment(error)) {
    struct stat status {};
    if (entry->path().filename().native().starts_with(kStagingPrefix) &&
        lstat(entry->path().c_str(), &status) == 0 && S_ISDIR(status.st_mode) &&
        status.st_uid == geteuid() && status.st_mtime < time(nullptr) - kStaleSeconds) {
      fs::remove_all(entry->path(), error);
    }
  }
}

}  // namespace uctrace::store
