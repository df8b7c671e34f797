#include "daemon/systemd.h"

#include <fmt/core.h>
#include <sys/socket.h>
#include <systemd/sd-daemon.h>

#include <cstdlib>
#include <map>
#include <sstream>

#include "recorder/reader/segment_file.h"

namespace uctrace::daemon {
namespace {

struct Descriptors {
  os::ScopedFd segment;
  os::ScopedFd connection;
  os::ScopedFd pidfd;
};

// All of a process's descriptors have one name, so that they come and go in one message.
os::ScopedFd& PlaceFor(int fd, Descriptors& descriptors) {
  if (sd_is_socket(fd, AF_UNIX, SOCK_STREAM, /*listening=*/0) > 0) return descriptors.connection;
  return recorder::IsRegularFileOnTmpfs(fd) ? descriptors.segment : descriptors.pidfd;
}

KeptProcess ProcessOf(const std::string& key, Descriptors descriptors) {
  KeptProcess process{.key = key,
                      .segment = std::move(descriptors.segment),
                      .connection = std::move(descriptors.connection)};
  int32_t pid = 0;
  uint64_t start_ticks = 0;
  std::istringstream(key) >> process.segment_name >> pid >> start_ticks;
  process.handle = os::ProcessHandle(pid, start_ticks, std::move(descriptors.pidfd));
  return process;
}

}  // namespace

Inheritance Inherit() {
  char** names = nullptr;
  const int count = sd_listen_fds_with_names(/*unset_environment=*/1, &names);
  Inheritance inheritance;
  std::map<std::string, Descriptors> kept;
  for (int i = 0; i < count; ++i) {
    const int fd = SD_LISTEN_FDS_START + i;
    const bool listens = sd_is_socket(fd, AF_UNIX, SOCK_STREAM, /*listening=*/1) > 0;
    (listens ? inheritance.listener : PlaceFor(fd, kept[names[i]])).Reset(fd);
    std::free(names[i]);
  }
  std::free(names);
  for (auto& [key, descriptors] : kept) {
    inheritance.processes.push_back(ProcessOf(key, std::move(descriptors)));
  }
  return inheritance;
}

std::string Keep(const Segment& segment, const os::ProcessHandle& handle, int connection) {
  // A later release reads this key after an upgrade: only append to it.
  std::string key = fmt::format("{} {} {} {} {}", segment.name, handle.pid(), handle.start_ticks(),
                                segment.identity.first, segment.identity.second);
  const int fds[] = {segment.fd.get(), connection, handle.pidfd()};
  // Without FDPOLL=0, systemd would drop a descriptor as its process dies.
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
