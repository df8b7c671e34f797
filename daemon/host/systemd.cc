#include "daemon/host/systemd.h"

#include <fmt/core.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <cstdlib>
#include <filesystem>
#include <map>

#include "daemon/host/libsystemd.h"
#include "os/system_calls.h"
#include "recorder/reader/segment_file.h"

namespace uctrace::daemon {
namespace {

// All of a process's descriptors have one name, so that they come and go in one message.
os::ScopedFd& PlaceFor(int fd, KeptProcess& process) {
  if (sd_is_socket(fd, AF_UNIX, SOCK_STREAM, /*listening=*/0) > 0) return process.connection;
  return recorder::IsRegularFileOnTmpfs(fd) ? process.segment : process.pidfd;
}

// The kernel knows it even when the file, or its whole /dev/shm, is gone.
std::string FileNameOf(int fd) {
  std::error_code unnamed;
  const std::string name =
      std::filesystem::read_symlink(fmt::format("/proc/self/fd/{}", fd), unnamed).filename();
  return name.substr(0, name.rfind(" (deleted)"));
}

}  // namespace

Inheritance Inherit() {
  char** names = nullptr;
  const int count = sd_listen_fds_with_names(/*unset_environment=*/1, &names);
  Inheritance inheritance;
  std::map<std::string, KeptProcess> kept;
  for (int i = 0; i < count; ++i) {
    const int fd = kFirstListenFd + i;
    const bool listens = sd_is_socket(fd, AF_UNIX, SOCK_STREAM, /*listening=*/1) > 0;
    (listens ? inheritance.listener : PlaceFor(fd, kept[names[i]])).Reset(fd);
    std::free(names[i]);
  }
  std::free(names);
  for (auto& [key, process] : kept) {
    process.key = key;
    process.segment_name = FileNameOf(process.segment.get());
    inheritance.processes.push_back(std::move(process));
  }
  return inheritance;
}

os::ProcessHandle HandleOfKept(const Segment& segment, os::ScopedFd pidfd) {
  // Each check comes after this, and so shows that the pid had not been used again.
  const uint64_t start_ticks = os::ProcessHandle(segment.pid).start_ticks();
  const bool gone =
      pidfd ? syscall(os::kSysPidfdSendSignal, pidfd.get(), 0, nullptr, 0) != 0 && errno == ESRCH
            : !segment.WriterLives();
  return {gone ? 0 : segment.pid, start_ticks, std::move(pidfd)};
}

std::string Keep(const Segment& segment, const os::ProcessHandle& handle, int connection) {
  // systemd passes all names in one variable, and cannot start us if that exceeds 128 KiB.
  // FileDescriptorStoreMax in the unit counts on eight characters.
  struct stat status {};
  if (fstat(connection, &status) != 0) return "";
  std::string key = fmt::format("{:08x}", static_cast<uint32_t>(status.st_ino));
  const int fds[] = {segment.fd.get(), connection, handle.pidfd()};
  // Without FDPOLL=0, and before version 246 all the same, systemd drops the connection as its
  // process dies.
  const std::string state = "FDSTORE=1\nFDPOLL=0\nFDNAME=" + key;
  const bool sent = sd_pid_notify_with_fds(0, 0, state.c_str(), fds, fds[2] < 0 ? 2 : 3) > 0;
  return sent ? key : "";
}

void StopKeeping(const std::string& key) {
  if (!key.empty()) Notify("FDSTOREREMOVE=1\nFDNAME=" + key);
}

void Notify(const std::string& state) { sd_notify(0, state.c_str()); }

std::optional<os::Clock::duration> WatchdogInterval() {
  uint64_t microseconds = 0;
  if (sd_watchdog_enabled(0, &microseconds) <= 0) return std::nullopt;
  return std::chrono::microseconds(microseconds / 4);
}

}  // namespace uctrace::daemon
