#include "daemon/segment.h"

#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "recorder/reader/segment_file.h"

namespace uctrace::daemon {
namespace {

bool IsSegmentName(std::string_view name) {
  return name.starts_with(abi::kSegmentPrefix) &&
         name.find_first_not_of("0123456789.", sizeof abi::kSegmentPrefix - 1) == std::string::npos;
}

bool TryLock(int fd, short type) {
  struct flock lock = {.l_type = type, .l_whence = SEEK_SET};
  return fcntl(fd, F_OFD_SETLK, &lock) == 0;
}

bool IsClaimed(int fd) {
  struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
  return fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

// A file's group is the one that its writer had. The others can come only from the user database.
os::Credentials OwnerOf(const struct stat& status) {
  os::Credentials owner{status.st_uid, status.st_gid, {}};
  if (owner.uid == geteuid()) return owner;
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 4096> text{};
  getpwuid_r(owner.uid, &entry, text.data(), text.size(), &found);
  if (found == nullptr) return owner;
  int count = 1024;
  owner.groups.resize(count);
  if (getgrouplist(entry.pw_name, owner.gid, owner.groups.data(), &count) < 0) count = 0;
  owner.groups.resize(count);
  return owner;
}

// Anyone may put anything in that folder, so a name is looked at before it is opened for access.
SharedSegment TryOpenUnclaimed(const std::string& name, uint32_t uid) {
  const os::ScopedFd place(open((kSegmentFolder + name).c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
  struct stat status {};
  if (!place || fstat(place.get(), &status) != 0 || !S_ISREG(status.st_mode) ||
      status.st_nlink != 1 || (uid != 0 && uid != status.st_uid) ||
      !name.starts_with(abi::kSegmentPrefix + std::to_string(status.st_uid) + ".")) {
    return nullptr;
  }
  os::ScopedFd fd = os::Reopen(place.get(), O_RDWR | O_NONBLOCK);
  uint64_t magic = 0;
  // Without a magic it is still being made, and its writer may not have taken the lock yet.
  if (!fd || IsClaimed(fd.get()) || pread(fd.get(), &magic, sizeof magic, 0) <= 0 || magic == 0) {
    return nullptr;
  }
  return std::make_shared<Segment>(
      Segment{name, std::move(fd), OwnerOf(status), 0, {status.st_dev, status.st_ino}});
}

}  // namespace

bool Segment::WriterLives() const {
  if (flock(fd.get(), LOCK_SH | LOCK_NB) != 0) return true;
  flock(fd.get(), LOCK_UN);
  return false;
}

bool Segment::TryClaim() const { return TryLock(fd.get(), F_RDLCK); }

bool Segment::TryAdopt() const {
  struct stat status {};
  return TryLock(fd.get(), F_WRLCK) && fstat(fd.get(), &status) == 0 && status.st_nlink > 0;
}

Result<SharedSegment> SegmentFromAgent(std::string_view name, os::ScopedFd fd,
                                       const os::Peer& peer) {
  if (!IsSegmentName(name)) return Error{"that is not the name of a segment"};
  if (!fd) return Error{"no descriptor came with the registration"};
  if (const auto file = recorder::SegmentFile::Open(fd.get()); !file) return file.error();
  struct stat status {};
  if (fstat(fd.get(), &status) != 0) return os::SystemError("cannot examine the segment");
  if (status.st_uid != peer.user.uid) return Error{"the segment is another user's"};
  return SharedSegment(std::make_shared<Segment>(Segment{
      std::string(name), std::move(fd), peer.user, peer.pid, {status.st_dev, status.st_ino}}));
}

std::vector<SharedSegment> UnclaimedSegments(uint32_t uid) {
  namespace fs = std::filesystem;
  std::vector<SharedSegment> segments;
  std::error_code error;
  for (fs::directory_iterator entry(kSegmentFolder, error), end; entry != end;
       entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (!IsSegmentName(name)) continue;
    if (SharedSegment segment = TryOpenUnclaimed(name, uid)) segments.push_back(std::move(segment));
  }
  return segments;
}

}  // namespace uctrace::daemon
