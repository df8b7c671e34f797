#include "daemon/trace/traced_process.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <algorithm>

#include "config/variables.h"
#include "daemon/dump/placement.h"
#include "daemon/watch/oom_counter.h"
#include "model/text.h"
#include "recorder/reader/outline.h"
#include "store/listing.h"
#include "store/trace/growing.h"

namespace uctrace::daemon {
namespace {

namespace fs = std::filesystem;

constexpr std::chrono::milliseconds kLookInterval{100};
constexpr std::chrono::hours kTouchInterval{1};  // Aging on other hosts goes by the file's time.
constexpr uint64_t kLongestUnchecked = 4 << 20;

uint64_t Capped(uint64_t bytes, uint64_t cap) { return cap == 0 ? bytes : std::min(bytes, cap); }

Error CannotWrite(const fs::path& folder, const Error& cause) {
  return Within("cannot write the trace in " + folder.string(), cause);
}

// Dumps may use what a trace leaves, and the job has output of its own.
Status CheckDisk(const Task& task, const fs::path& work_path, uint64_t wanted) {
  std::error_code error;
  const fs::space_info space = fs::space(work_path, error);
  if (error || space.capacity == 0) return Ok{};  // Writing will tell.
  const uint64_t reserve = MinFreeOf(task, space.capacity) * 2;
  if (space.available >= reserve + wanted) return Ok{};
  return Error{
      fmt::format("the disk is nearly full, and a trace leaves {} free", model::SizeText(reserve))};
}

// A file in a tmpfs is charged to the cgroup that wrote it, which is the job's or the service's,
// and no OOM kill gives that memory back.
Status CheckMemory(const fs::path& work_path, uint64_t wanted) {
  struct statfs file_system {};
  if (statfs(work_path.c_str(), &file_system) != 0 || file_system.f_type != TMPFS_MAGIC)
    return Ok{};
  const auto cgroup = FindOomCounter(os::TryReadFile("/proc/self/cgroup").value_or(""));
  if (!cgroup || RoomInMemory(*cgroup) >= wanted) return Ok{};
  return Error{"that is a tmpfs, and the daemon's cgroup is near its limit of memory"};
}

// Aging cannot remove the traces of running jobs, so they must not use up the user's share.
Status CheckQuota(const Task& task, const fs::path& work_path, uint64_t wanted) {
  const uint64_t quota = task.max_trace_bytes_in_node;
  if (quota == 0 || !IsInNodeWorkPath(task, work_path)) return Ok{};
  for (const store::GrowingTrace& trace : store::GrowingTracesIn(work_path)) wanted += trace.size;
  if (wanted <= quota) return Ok{};
  return Error{
      fmt::format("the traces of a user's running jobs may take {} there, half of "
                  "aging.user.max_bytes",
                  model::SizeText(quota))};
}

}  // namespace

Status TracedProcess::TryOpenIn(const fs::path& work_path, const model::Process& outline) {
  work_path_ = work_path;
  path_ = store::GrowingTracePath(work_path, outline);
  const Status made = store::MakeDirectories(path_.parent_path());
  Result<store::File> file = made ? store::File::OpenToAppend(path_) : made.error();
  if (!file) return CannotWrite(work_path, file.error());
  const store::File::Lock lock = file->TryLock();
  // By the drainer of a daemon that was killed. This one stands by.
  if (lock == store::File::Lock::kHeldByAnother) return Ok{};
  locked_ = lock == store::File::Lock::kTaken;
  auto writer = store::TraceWriter::Open(segment_.fd.get(), outline, std::move(*file));
  if (!writer) return CannotWrite(work_path, writer.error());
  writer_.emplace(std::move(*writer));
  taken_ = writer_->bytes();
  room_.bytes += taken_;
  limit_ = Capped(store::TraceSizeOf(outline).value_or(0), task_.max_trace_bytes);
  return Ok{};
}

Status TracedProcess::TryOpen() {
  const Result<model::Process> outline = recorder::ReadOutline(segment_.fd.get());
  if (!outline) return outline.error();
  const fs::path own = config::WorkPathOf(*outline).value_or(task_.work_path);
  Status opened = TryOpenIn(own, *outline);
  if (!opened && own != task_.work_path && store::IsOwnDirectory(task_.work_path) &&
      TryOpenIn(task_.work_path, *outline)) {
    return Ok{};
  }
  return opened;
}

// What need not be done at each turn.
Status TracedProcess::Look(bool orphaned) {
  const os::Clock::time_point now = os::Clock::now();
  if (now < next_look_) return Ok{};
  next_look_ = now + kLookInterval;
  finished_ = !segment_.WriterLives() || (orphaned && !locked_);
  if (finished_) {
    // Its last dump may have come before the file.
    if (writer_ && writer_->bytes() == 0) unlink(path_.c_str());
    return Ok{};
  }
  if (!writer_) return TryOpen();
  if (now >= next_touch_) {
    next_touch_ = now + kTouchInterval;
    utimensat(AT_FDCWD, path_.c_str(), nullptr, AT_SYMLINK_NOFOLLOW);
  }
  return Ok{};
}

bool TracedProcess::TryTakeRoom(uint64_t bytes) {
  taken_ += bytes;
  const uint64_t total = room_.bytes += bytes;
  if (total > limit_) room_.full = true;
  if (!room_.full && total >= room_.next_check) {
    const uint64_t unchecked = std::min(total / 8, kLongestUnchecked);
    room_.next_check = total + unchecked;
    Status checked = CheckDisk(task_, work_path_, bytes + unchecked);
    if (checked) checked = CheckMemory(work_path_, bytes + unchecked);
    // The quota goes by the files, which lack the blocks that the writer still gathers.
    const uint64_t unwritten = taken_ - std::min(taken_, writer_->bytes());
    if (checked) checked = CheckQuota(task_, work_path_, unwritten + unchecked);
    if (!checked) {
      no_room_ = checked.error();
      room_.full = true;
    }
  }
  return !room_.full;
}

Result<double> TracedProcess::Drain(bool orphaned) {
  if (const Status looked = Look(orphaned); !looked) {
    finished_ = true;
    return looked.error();
  }
  if (!writer_ || finished_) return 0.0;
  Result<double> fill = writer_->Drain([this](uint64_t bytes) { return TryTakeRoom(bytes); });
  if (no_room_) fill = *std::exchange(no_room_, std::nullopt);
  if (fill) return fill;
  // A stopped writer keeps its lock, which tells aging that a dump will come.
  finished_ = !writer_->stopped();
  return CannotWrite(work_path_, fill.error());
}

}  // namespace uctrace::daemon
