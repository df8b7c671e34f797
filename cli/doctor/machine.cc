// /dev/shm, the kernel and the processor.
#include <fcntl.h>
#include <fmt/core.h>
#include <linux/magic.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <algorithm>
#include <filesystem>
#include <thread>

#include "cli/doctor/checks.h"
#include "config/values.h"
#include "jobs/node_settings.h"
#include "model/text.h"
#include "os/process_handle.h"
#include "recorder/clock.h"

namespace uctrace::cli::doctor {
namespace {

namespace fs = std::filesystem;
using model::SizeText;

constexpr char kShm[] = "/dev/shm";
// A segment takes at most this share of what is free, and is of no use below this size.
constexpr uint64_t kShare = 8;
constexpr uint64_t kLeastSegment = 256 << 10;

uint64_t SizeFor(const recorder::SizeSetting& setting) {
  std::string_view text = config::OwnVariable(setting.variable);
  const auto& of_node = jobs::NodeSettings().agent_variables;
  if (text.empty() && of_node.contains(setting.variable)) text = of_node.at(setting.variable);
  const Result<uint64_t> size = config::ReadSize(text, setting);
  return size ? *size : setting.otherwise;
}

// Its size, if it is a segment that we may read and whose writer has ended.
std::optional<uint64_t> OrphanSize(const fs::path& path) {
  struct stat status {};
  if (!path.filename().native().starts_with(abi::kSegmentPrefix) ||
      lstat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode) || status.st_size == 0) {
    return std::nullopt;
  }
  const os::ScopedFd fd(open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  if (!fd || flock(fd.get(), LOCK_SH | LOCK_NB) != 0) return std::nullopt;
  return status.st_size;
}

}  // namespace

Check CheckSharedMemory() {
  struct statfs space {};
  if (statfs(kShm, &space) != 0 || access(kShm, W_OK | X_OK) != 0) {
    return {"shm", Health::kBroken, os::SystemError("cannot write to /dev/shm").message,
            "As root, mount a tmpfs there that is writable and has mode 1777."};
  }
  if (space.f_type != TMPFS_MAGIC) {
    return {"shm", Health::kBroken, "/dev/shm is not a tmpfs, so no daemon accepts its segments",
            "Run as root: mount -t tmpfs tmpfs /dev/shm"};
  }
  if (space.f_files != 0 && space.f_ffree == 0) {
    return {"shm", Health::kBroken, "/dev/shm has no inodes left",
            "Remove what ended jobs have left there."};
  }
  if (space.f_blocks == 0) return {"shm", Health::kOk, "/dev/shm has no limit on its size"};
  const uint64_t free = space.f_bavail * space.f_bsize;
  const uint64_t size = space.f_blocks * space.f_bsize;
  const uint64_t cores = std::max(1U, std::thread::hardware_concurrency());
  constexpr uint64_t kEverydayTables = 1 << 20;
  const uint64_t needed = (cores + kShare) * (SizeFor(recorder::kBufferSize) + kEverydayTables);
  const std::string state =
      fmt::format("/dev/shm has {} free of {}", SizeText(free), SizeText(size));
  if (free >= needed) return {"shm", Health::kOk, state};
  const std::string fix = fmt::format(
      "Remove what ended jobs have left there, or run as root: mount -o remount,size={}M /dev/shm",
      ((size - free + 2 * needed) >> 20) + 1);
  if (free < kShare * kLeastSegment) {
    return {"shm", Health::kBroken, state + ", too little to record a rank", fix};
  }
  return {"shm", Health::kWarning,
          fmt::format("{}; a full history for a rank on each of {} needs {}", state,
                      model::CountText(cores, "core"), SizeText(needed)),
          fix};
}

Check CheckSegments() {
  std::vector<fs::path> candidates;
  std::error_code error;
  for (fs::directory_iterator entry(kShm, error), end; entry != end; entry.increment(error)) {
    if (OrphanSize(entry->path())) candidates.push_back(entry->path());
  }
  // A daemon may be dumping them just now.
  if (!candidates.empty()) std::this_thread::sleep_for(std::chrono::seconds(1));
  uint64_t count = 0;
  uint64_t bytes = 0;
  for (const fs::path& path : candidates) {
    const std::optional<uint64_t> size = OrphanSize(path);
    count += size.has_value();
    bytes += size.value_or(0);
  }
  if (count == 0) {
    return {"segments", Health::kOk,
            geteuid() == 0 ? "none is orphaned" : "none of yours is orphaned"};
  }
  return {"segments", Health::kWarning,
          fmt::format("{} in /dev/shm, {} in all: the records of ended processes with no dump yet",
                      model::CountText(count, "orphaned segment"), SizeText(bytes)),
          "To save the records and free the memory, run: uctrace-ctl dump --all"};
}

Check CheckPidfds() {
  if (os::ProcessHandle(getpid()).pidfd() >= 0) {
    return {"pidfd", Health::kOk, "the kernel reports deaths at once"};
  }
  return {"pidfd", Health::kWarning,
          "pidfds are not available: deaths are polled for, and an exit status may be missed",
          "Use Linux 5.3 or newer. In a container, allow the system call pidfd_open."};
}

Check CheckClock() {
  if (recorder::ChooseClock() == abi::Clock::kCycles) {
    return {"clock", Health::kOk, "records are stamped with the cycle counter"};
  }
  return {"clock", Health::kWarning,
          "the kernel offers no invariant cycle counter, so each record costs a clock_gettime",
          "See `dmesg | grep -i tsc`. A virtual machine needs the CPU flag invtsc."};
}

}  // namespace uctrace::cli::doctor
