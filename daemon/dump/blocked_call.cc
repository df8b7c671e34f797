#include "daemon/dump/blocked_call.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <sstream>

namespace uctrace::daemon {
namespace {

std::string FileOf(int32_t pid, uint64_t argument) {
  const auto fd = static_cast<int>(argument);
  std::array<char, PATH_MAX> target{};
  const ssize_t length =
      readlink(fmt::format("/proc/{}/fd/{}", pid, fd).c_str(), target.data(), target.size());
  std::string name(target.data(), std::max<ssize_t>(length, 0));
  if (name.starts_with("pipe:")) name = "a pipe";
  if (name.starts_with("socket:")) name = "a socket";
  if (name.starts_with("/dev/pts/") || name == "/dev/tty") name = "a terminal";
  if (name.empty() || name.starts_with("anon_inode:")) name = fmt::format("descriptor {}", fd);
  constexpr std::array kStandard = {"standard input", "standard output", "standard error"};
  return fd >= 0 && fd < std::ssize(kStandard) ? fmt::format("{} ({})", kStandard[fd], name) : name;
}

std::string PathAt(int32_t pid, uint64_t address) {
  std::array<char, PATH_MAX> path{};
  ReadMemory(pid, address, path.data(), path.size() - 1);
  return path[0] == '\0' ? "a file" : path.data();
}

// In /proc/locks, the lines of those that wait follow the holder's, with an arrow.
int32_t HolderOfLock(int32_t waiter) {
  std::istringstream lines(os::TryReadFile("/proc/locks").value_or(""));
  int32_t holder = 0;
  for (std::string line; std::getline(lines, line);) {
    std::istringstream words(line);
    std::string word;
    words >> word >> word;
    const bool waits = word == "->";
    if (waits) words >> word;
    int32_t pid = 0;
    words >> word >> word >> pid;
    if (waits && pid == waiter) return std::max(holder, 0);
    if (!waits) holder = pid;
  }
  return 0;
}

bool WaitsForLock(const Sleep& sleep) {
  const auto command = static_cast<int>(sleep.arguments[1]);
  return sleep.call == SYS_flock ||
         (sleep.call == SYS_fcntl && (command == F_SETLKW || command == F_OFD_SETLKW));
}

std::string TextOf(int32_t pid, const Sleep& sleep) {
  const auto& arguments = sleep.arguments;
  if (WaitsForLock(sleep)) return "waiting for a lock on " + FileOf(pid, arguments[0]);
  switch (sleep.call) {
    case SYS_read:
    case SYS_readv:
    case SYS_pread64:
    case SYS_preadv:
    case SYS_recvfrom:
    case SYS_recvmsg:
    case SYS_getdents64:
      return "reading " + FileOf(pid, arguments[0]);
    case SYS_write:
    case SYS_writev:
    case SYS_pwrite64:
    case SYS_pwritev:
    case SYS_sendto:
    case SYS_sendmsg:
    case SYS_fsync:
    case SYS_fdatasync:
      return "writing to " + FileOf(pid, arguments[0]);
    case SYS_openat:
      return "opening " + PathAt(pid, arguments[1]);
    case SYS_newfstatat:
    case SYS_statx:
      return "looking up " + PathAt(pid, arguments[1]);
    case SYS_connect:
      return "connecting a socket";
    case SYS_accept:
    case SYS_accept4:
      return "waiting for a connection";
    case SYS_wait4:
    case SYS_waitid:
      return "waiting for a child process";
    case SYS_futex:
      return "waiting for a lock or another thread";
#if defined(__x86_64__)
    case SYS_poll:
#endif
    case SYS_ppoll: {
      pollfd only{};
      const bool known =
          arguments[1] == 1 && ReadMemory(pid, arguments[0], &only, sizeof only) != 0;
      return known ? "waiting on " + FileOf(pid, only.fd) : "";
    }
    default:
      return "";
  }
}

}  // namespace

void DescribeSleep(int32_t pid, const Sleep& sleep, model::Stack& stack) {
  stack.blocked_on = TextOf(pid, sleep);
  if (WaitsForLock(sleep)) stack.lock_holder = HolderOfLock(pid);
}

}  // namespace uctrace::daemon
