#include "daemon/watch/oom_counter.h"

#include <fcntl.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <sstream>
#include <string>

namespace uctrace::daemon {
namespace {

namespace fs = std::filesystem;

// The count rises before the victim's memory is freed, which takes seconds if it is large.
constexpr std::chrono::seconds kLongestDeath{10};
constexpr std::chrono::milliseconds kPollInterval{500};
constexpr uint64_t kMostKills = 4096;

// A cgroup without the memory controller is counted in its parent, and a container sees only the
// end of its path mounted.
std::optional<fs::path> Nearest(const fs::path& mount, fs::path cgroup, const char* name) {
  if (std::ranges::find(cgroup, "..") != cgroup.end()) return std::nullopt;
  for (cgroup = cgroup.relative_path();; cgroup = cgroup.parent_path()) {
    std::error_code absent;
    if (fs::path file = mount / cgroup / name; fs::exists(file, absent)) return file;
    if (cgroup.empty()) return std::nullopt;
  }
}

}  // namespace

std::optional<fs::path> FindOomCounter(std::string_view cgroups, const fs::path& root) {
  std::optional<fs::path> unified;
  std::istringstream lines{std::string(cgroups)};
  for (std::string id, controllers, path; std::getline(lines, id, ':') &&
                                          std::getline(lines, controllers, ':') &&
                                          std::getline(lines, path);) {
    if (("," + controllers + ",").find(",memory,") != std::string::npos) {
      return Nearest(root / "memory", path, "memory.oom_control");
    }
    if (controllers.empty()) unified = Nearest(root, path, "memory.events");
  }
  return unified;
}

uint64_t RoomInMemory(const fs::path& counter) {
  const bool unified = counter.filename() == "memory.events";
  uint64_t room = UINT64_MAX;
  for (fs::path cgroup = counter.parent_path(); cgroup.has_relative_path();
       cgroup = cgroup.parent_path()) {
    const auto limit = os::TryReadFile(cgroup / (unified ? "memory.max" : "memory.limit_in_bytes"));
    uint64_t left = limit ? std::strtoull(limit->c_str(), nullptr, 10) / 4 * 3 : 0;
    if (left == 0) continue;  // Also for "max".
    std::istringstream lines(os::TryReadFile(cgroup / "memory.stat").value_or(""));
    uint64_t bytes = 0;
    for (std::string key; lines >> key >> bytes;) {
      if (unified ? key == "anon" || key == "shmem" : key == "total_rss" || key == "total_shmem") {
        left -= std::min(left, bytes);
      }
    }
    room = std::min(room, left);
  }
  return room;
}

OomCounter::OomCounter(const fs::path& file)
    : file_(open(file.c_str(), O_RDONLY | O_CLOEXEC)), count_(Read().value_or(0)) {}

std::optional<uint64_t> OomCounter::Read() const {
  constexpr std::string_view kKey = "\noom_kill ";
  std::array<char, 512> text{'\n'};
  if (pread(file_.get(), &text[1], text.size() - 2, 0) <= 0) return std::nullopt;
  const size_t at = std::string_view(text.data()).find(kKey);
  if (at == std::string_view::npos) return std::nullopt;
  return std::strtoull(&text[at + kKey.size()], nullptr, 10);
}

void OomCounter::Poll(os::Clock::time_point now) {
  if (now < polled_ + kPollInterval) return;
  polled_ = now;
  const uint64_t count = std::max(Read().value_or(0), count_);
  kills_.insert(kills_.end(), std::min(count - count_, kMostKills), now);
  count_ = count;
  while (!kills_.empty() && now > kills_.front() + kLongestDeath) kills_.pop_front();
}

bool OomCounter::TakeKill(os::Clock::time_point now) {
  polled_ = {};
  Poll(now);
  if (kills_.empty()) return false;
  kills_.pop_front();
  return true;
}

}  // namespace uctrace::daemon
