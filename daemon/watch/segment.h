// An open segment, and the two locks on it.
//
// The writer's flock says that its process lives. A daemon's record lock, which is independent of
// that, says that the segment will be dumped and removed by that daemon.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "os/helper.h"

namespace uctrace::daemon {

struct Segment {
  using Identity = std::pair<uint64_t, uint64_t>;  // Device and inode.

  std::string name;
  os::ScopedFd fd;
  os::Credentials owner;
  int32_t pid = 0;  // The kernel's word; 0 if there is none.
  Identity identity;
  // It was found in /dev/shm. Of its owner only the uid is certain: see os::LookUpUser.
  bool adopted = false;

  os::User User() const { return {owner, /*look_up=*/adopted}; }
  bool WriterLives() const;
  bool IsVisibleTo(uint32_t uid) const { return uid == 0 || uid == owner.uid; }
  uint64_t Bytes() const;  // In memory.
  uint64_t Key() const;    // The same for every daemon, and for no later segment.

  // For a segment that its writer has handed over. False while an adopter holds it.
  bool TryClaim() const;
  // For one that was found in /dev/shm. False if another daemon has it, or has finished with it.
  bool TryAdopt() const;
};

// Removes the name of the segment that is open as `fd`. A job may have a /dev/shm of its own, where
// ours has another file by that name or none.
void RemoveSegment(const std::string& name, int fd);

using SharedSegment = std::shared_ptr<const Segment>;

Result<SharedSegment> SegmentFromAgent(std::string_view name, os::ScopedFd fd,
                                       const os::Peer& peer);

// For one that systemd has kept, but not its connection. Its owner is taken from the file.
Result<SharedSegment> SegmentWithoutConnection(std::string_view name, os::ScopedFd fd);

// Visits the segments in /dev/shm that this user may see, that are `wanted` by name and that no
// daemon has claimed. `wanted` may be null. A folder that someone has flooded is given up after a
// few seconds.
void ForEachUnclaimedSegment(uint32_t uid, const std::function<bool(const std::string&)>& wanted,
                             const std::function<void(Segment)>& visit);

// The processes that hold an exclusive flock, by file, as far as our pid namespace has them.
std::map<Segment::Identity, int32_t> LockHolders();

}  // namespace uctrace::daemon
