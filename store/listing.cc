#include "store/listing.h"

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <memory>

#include "store/file.h"
#include "store/format/layout.h"

namespace uctrace::store {
namespace {

namespace fs = std::filesystem;

struct CloseDirectory {
  void operator()(DIR* stream) const { closedir(stream); }
};

// Calls `visit` with the directory's descriptor and each name.
template <typename Visit>
Status ForEachName(const fs::path& directory, const Visit& visit) {
  const int fd = open(directory.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
  if (fd < 0) return errno == ENOENT ? Status(Ok{}) : SystemError(errno);
  const std::unique_ptr<DIR, CloseDirectory> stream(fdopendir(fd));
  if (!stream) {
    close(fd);
    return SystemError(ENOMEM);
  }
  for (;;) {
    errno = 0;
    const dirent* entry = readdir(stream.get());
    if (entry == nullptr) return errno == 0 ? Status(Ok{}) : SystemError(errno);
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..") visit(fd, entry->d_name);
  }
}

}  // namespace

std::optional<struct stat> StatusOf(const fs::path& path) {
  struct stat status {};
  if (lstat(path.c_str(), &status) != 0) return std::nullopt;
  return status;
}

bool IsRealDirectory(const fs::path& path) {
  const std::optional<struct stat> status = StatusOf(path);
  return status && S_ISDIR(status->st_mode);
}

bool IsOwnDirectory(const fs::path& path) {
  const std::optional<struct stat> status = StatusOf(path);
  return status && S_ISDIR(status->st_mode) && status->st_uid == geteuid();
}

Result<std::vector<std::string>> NamesIn(const fs::path& directory) {
  std::vector<std::string> names;
  const Status listed =
      ForEachName(directory, [&](int /*fd*/, const char* name) { names.emplace_back(name); });
  if (!listed) return listed.error();
  return names;
}

Result<EventFiles> ListEventFiles(const fs::path& directory) {
  EventFiles files;
  if (const std::optional<struct stat> status = StatusOf(directory)) {
    files.bytes = AllocatedBytes(*status);
  }
  const Status listed = ForEachName(directory, [&](int fd, const char* name) {
    struct stat status {};
    if (IsEventFileName(name) && fstatat(fd, name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
        S_ISREG(status.st_mode)) {
      files.own.emplace_back(name);
      files.bytes +=
          name == std::string_view(kTraceFile) ? BytesPerLink(status) : AllocatedBytes(status);
    } else {
      files.has_others = true;
    }
  });
  if (!listed) return listed.error();
  std::ranges::partition(files.own, [](const std::string& name) { return name != kManifestFile; });
  return files;
}

uint64_t AllocatedBytes(const struct stat& status) {
  return static_cast<uint64_t>(status.st_blocks) * S_BLKSIZE;
}

uint64_t BytesPerLink(const struct stat& status) {
  return AllocatedBytes(status) / std::max<uint64_t>(status.st_nlink, 1);
}

}  // namespace uctrace::store
