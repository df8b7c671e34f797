#include "daemon/watch/segment.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <filesystem>
#include <optional>
#include <sstream>

#include "daemon/watch/registration.h"
#include "recorder/digest.h"
#include "recorder/reader/segment_file.h"
#include "recorder/segment_names.h"

namespace uctrace::daemon {
namespace {

constexpr std::chrono::seconds kLongestSearch{3};

bool TryLock(int fd, short type) {
  struct flock lock = {.l_type = type, .l_whence = SEEK_SET};
  return fcntl(fd, F_OFD_SETLK, &lock) == 0;
}

bool IsClaimed(int fd) {
  struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
  return fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

// Anyone may put anything in that folder, so a name is looked at before it is opened for access.
std::optional<Segment> TryOpenUnclaimed(const std::string& name, uint32_t uid) {
  const os::ScopedFd place(
      open((recorder::kSegmentFolder + name).c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
  struct stat status {};
  if (!place || fstat(place.get(), &status) != 0 || !S_ISREG(status.st_mode) ||
      status.st_nlink != 1 || (uid != 0 && uid != status.st_uid) ||
      !name.starts_with(recorder::SegmentPrefixOf(status.st_uid))) {
    return std::nullopt;
  }
  os::ScopedFd fd = os::Reopen(place.get(), O_RDWR | O_NONBLOCK);
  uint64_t magic = 0;
  // Without a magic it is still being made, and its writer may not have taken the lock yet.
  if (!fd || IsClaimed(fd.get()) || pread(fd.get(), &magic, sizeof magic, 0) <= 0 || magic == 0) {
    return std::nullopt;
  }
  return Segment{.name = name,
                 .fd = std::move(fd),
                 .owner = {status.st_uid, status.st_gid},
                 .identity = {status.st_dev, status.st_ino},
                 .adopted = true};
}

}  // namespace

bool Segment::WriterLives() const {
  if (flock(fd.get(), LOCK_SH | LOCK_NB) != 0) return true;
  flock(fd.get(), LOCK_UN);
  return false;
}

uint64_t Segment::Bytes() const {
  struct stat status {};
  return fstat(fd.get(), &status) == 0 ? static_cast<uint64_t>(status.st_blocks) * 512 : 0;
}

uint64_t Segment::Key() const {
  const std::string text = name + " " + std::to_string(owner.uid) + " " +
                           std::to_string(identity.first) + " " + std::to_string(identity.second);
  return recorder::DigestText(text.c_str());
}

bool Segment::TryClaim() const { return TryLock(fd.get(), F_RDLCK); }

bool Segment::TryAdopt() const {
  struct stat status {};
  return TryLock(fd.get(), F_WRLCK) && fstat(fd.get(), &status) == 0 && status.st_nlink > 0;
}

void RemoveSegment(const std::string& name, int fd) {
  const std::string path = recorder::kSegmentFolder + name;
  struct stat named {};
  struct stat opened {};
  if (lstat(path.c_str(), &named) == 0 && fstat(fd, &opened) == 0 &&
      named.st_dev == opened.st_dev && named.st_ino == opened.st_ino) {
    unlink(path.c_str());
  }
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

Result<SharedSegment> SegmentWithoutConnection(std::string_view name, os::ScopedFd fd) {
  struct stat status {};
  if (fstat(fd.get(), &status) != 0) return os::SystemError("cannot examine the segment");
  Segment segment{.name = std::string(name),
                  .fd = std::move(fd),
                  .owner = {status.st_uid, status.st_gid},
                  .identity = {status.st_dev, status.st_ino},
                  .adopted = true};
  if (segment.WriterLives()) segment.pid = LockHolders()[segment.identity];
  return SharedSegment(std::make_shared<Segment>(std::move(segment)));
}

void ForEachUnclaimedSegment(uint32_t uid, const std::function<bool(const std::string&)>& wanted,
                             const std::function<void(Segment)>& visit) {
  const os::Clock::time_point deadline = os::Clock::now() + kLongestSearch;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(recorder::kSegmentFolder, error), end;
       entry != end && os::Clock::now() < deadline; entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (!IsSegmentName(name) || (wanted && !wanted(name))) continue;
    if (std::optional<Segment> segment = TryOpenUnclaimed(name, uid)) visit(std::move(*segment));
  }
}

std::map<Segment::Identity, int32_t> LockHolders() {
  std::map<Segment::Identity, int32_t> holders;
  std::istringstream lines(os::TryReadFile("/proc/locks").value_or(""));
  // 1: FLOCK  ADVISORY  WRITE 4711 00:1a:9 0 EOF
  for (std::string line; std::getline(lines, line);) {
    std::istringstream words(line);
    std::string skipped;
    std::string kind;
    std::string access;
    int32_t pid = 0;
    uint32_t major = 0;
    uint32_t minor = 0;
    uint64_t inode = 0;
    char colon = 0;
    words >> skipped >> kind >> skipped >> access >> pid >> std::hex >> major >> colon >> minor >>
        colon >> std::dec >> inode;
    if (words && kind == "FLOCK" && access == "WRITE" && pid > 0) {
      holders[{makedev(major, minor), inode}] = pid;
    }
  }
  return holders;
}

}  // namespace uctrace::daemon
