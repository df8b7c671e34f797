#include "daemon/watch/unregistered_segments.h"

#include <algorithm>

#include "recorder/reader/segment_file.h"

namespace uctrace::daemon {
namespace {

using namespace std::chrono_literals;

constexpr os::Clock::duration kInterval = 2s;
constexpr int kRestFactor = 200;  // It rests so many times as long as it has worked.
constexpr os::Clock::duration kLongestRest = 10s;
// A younger process is about to register, with this daemon or another.
constexpr model::DurationNs kYouth = 1'000'000'000;

bool IsOldEnough(const Segment& segment) {
  Result<recorder::SegmentFile> file = recorder::SegmentFile::Open(segment.fd.get());
  if (!file) return false;
  const uint64_t age = static_cast<uint64_t>(RealTime()) - file->ReadHeader().start.realtime_ns;
  return age > kYouth;
}

}  // namespace

void UnregisteredSegments::Sweep(const std::set<std::string>& watched,
                                 const std::function<bool(Arrival)>& watch) {
  const os::Clock::time_point begun = os::Clock::now();
  std::set<std::string> tried;
  std::set<uint32_t> full;
  std::optional<std::map<Segment::Identity, int32_t>> holders;
  const auto wanted = [&](const std::string& name) {
    if (!watched.contains(name) && !tried_.contains(name)) return true;
    tried.insert(name);
    return false;
  };
  ForEachUnclaimedSegment(geteuid(), wanted, [&](Segment segment) {
    const uint32_t uid = segment.owner.uid;
    if (full.contains(uid) || !IsOldEnough(segment) || !segment.TryAdopt()) return;
    if (!holders) holders = LockHolders();
    segment.pid = (*holders)[segment.identity];
    os::ProcessHandle handle(segment.pid);
    // Only a lock that is held after the handle was made shows that the pid was not used again.
    if (!segment.WriterLives()) handle = {};
    const std::string name = segment.name;
    if (watch({.segment = std::make_shared<Segment>(std::move(segment)),
               .handle = std::move(handle)})) {
      tried.insert(name);
    } else {
      full.insert(uid);
    }
  });
  tried_ = std::move(tried);
  const os::Clock::time_point ended = os::Clock::now();
  due_ = ended + std::clamp((ended - begun) * kRestFactor, kInterval, kLongestRest);
}

}  // namespace uctrace::daemon
