#include "os/process_handle.h"
#include "os/deadline.h"
#include "os/system_calls.h"

#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <csignal>
#include <cstdlib>
#include <iterator>
#include <sstream>
#include <vector>

namespace uctrace::os {
namespace {

// From newer kernel headers than Debian 12 has.
constexpr int kSoPeerPidfd = 77;
constexpr uint64_t kPidfdInfoExit = 1 << 3;
struct PidfdInfo {
  uint64_t mask;
  uint64_t cgroup;
  uint32_t ids[11];
  int32_t exit_code;
};
constexpr auto kPidfdGetInfo = _IOWR(0xFF, 11, PidfdInfo);

constexpr uint64_t kTaskExiting = 4;  // PF_EXITING.

bool use_pidfds = true;

}  // namespace

struct ProcessHandle::Stat {
  bool main_thread_ending = false;
  bool ended = false;
  uint64_t start_ticks = 0;
  std::optional<int> status;
};

void ProcessHandle::AvoidPidfds() { use_pidfds = false; }

ProcessHandle::ProcessHandle(int32_t pid) : pid_(pid) {
  if (pid <= 0) return;
  if (use_pidfds) pidfd_.Reset(static_cast<int>(syscall(kSysPidfdOpen, pid, 0)));
  if (const auto stat = ReadStat()) start_ticks_ = stat->start_ticks;
}

ProcessHandle ProcessHandle::OfPeer(int socket, int32_t pid) {
  ProcessHandle handle(pid);
  int pidfd = -1;
  socklen_t size = sizeof pidfd;
  if (use_pidfds && getsockopt(socket, SOL_SOCKET, kSoPeerPidfd, &pidfd, &size) == 0) {
    handle.pidfd_.Reset(pidfd);
  }
  return handle;
}

std::optional<ProcessHandle::Stat> ProcessHandle::ReadStat() const {
  const std::string text = TryReadFile("/proc/" + std::to_string(pid_) + "/stat").value_or("");
  const size_t name_end = text.rfind(')');  // The name may hold anything.
  if (name_end == std::string::npos) return std::nullopt;
  std::istringstream rest(text.substr(name_end + 1));
  const std::vector<std::string> fields{std::istream_iterator<std::string>(rest), {}};
  const auto field = [&](size_t number) -> uint64_t {  // Numbered as in proc(5).
    return number - 3 < fields.size() ? std::strtoull(fields[number - 3].c_str(), nullptr, 10) : 0;
  };
  if (fields.empty() || (start_ticks_ != 0 && field(22) != start_ticks_)) return std::nullopt;

  Stat stat;
  stat.start_ticks = field(22);
  const bool alone = field(20) <= 1;
  stat.ended = alone && (fields[0] == "Z" || fields[0] == "X");
  stat.main_thread_ending = (field(9) & kTaskExiting) != 0;
  // A main thread that left by pthread_exit looks the same, but for its status of 0.
  const bool ending = stat.main_thread_ending && (alone || field(52) != 0);
  // A status that we may not see reads as 0, and so does the wait channel then.
  if (ending && (field(52) != 0 || (stat.ended && field(35) != 0))) {
    stat.status = static_cast<int>(field(52));
  }
  return stat;
}

bool ProcessHandle::MainThreadEnding() const {
  const auto stat = ReadStat();
  return (stat && stat->main_thread_ending) || Ended();
}

bool ProcessHandle::Ended() const {
  if (pidfd_) return WaitReadable(pidfd_.get(), Clock::now());
  if (const auto stat = ReadStat()) return stat->ended;
  // Reading also fails for want of descriptors, which is no death.
  if (pid_ <= 0) return false;
  if (kill(pid_, 0) != 0 && errno == ESRCH) return true;
  const ProcessHandle successor(pid_);
  return successor.start_ticks_ != 0 && successor.start_ticks_ != start_ticks_;
}

bool ProcessHandle::Reaped() const { return Ended() && !ReadStat(); }

std::optional<int> ProcessHandle::WaitStatus() const {
  // /proc comes first, so that a process which is reaped between the two is not missed by both.
  const auto stat = ReadStat();
  PidfdInfo info{kPidfdInfoExit};
  if (pidfd_ && ioctl(pidfd_.get(), kPidfdGetInfo, &info) == 0 && (info.mask & kPidfdInfoExit)) {
    return info.exit_code;
  }
  return stat ? stat->status : std::nullopt;
}

}  // namespace uctrace::os
