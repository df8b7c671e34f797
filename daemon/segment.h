// An open segment, and the two locks on it.
//
// The writer's flock says that its process lives. A daemon's record lock, which is independent of
// that, says that the segment will be dumped and removed by that daemon.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "os/unix_socket.h"

namespace uctrace::daemon {

inline constexpr char kSegmentFolder[] = "/dev/shm/";

struct Segment {
  using Identity = std::pair<uint64_t, uint64_t>;  // Device and inode.

  std::string name;
  os::ScopedFd fd;
  os::Credentials owner;
  int32_t pid = 0;  // The kernel's word; 0 if there is none.
  Identity identity;

  bool WriterLives() const;
  bool IsVisibleTo(uint32_t uid) const { return uid == 0 || uid == owner.uid; }

  // For a segment that its writer has handed over. False while an adopter holds it.
  bool TryClaim() const;
  // For one that was found in /dev/shm. False if another daemon has it, or has finished with it.
  bool TryAdopt() const;
};

using SharedSegment = std::shared_ptr<const Segment>;

Result<SharedSegment> SegmentFromAgent(std::string_view name, os::ScopedFd fd,
                                       const os::Peer& peer);

// The segments in /dev/shm that this user may see and no daemon has claimed.
std::vector<SharedSegment> UnclaimedSegments(uint32_t uid);

}  // namespace uctrace::daemon
