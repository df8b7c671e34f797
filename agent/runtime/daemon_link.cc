#include "agent/runtime/daemon_link.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <atomic>
#include <bit>
#include <cerrno>
#include <cstdio>
#include <cstring>

#include "agent/runtime/recording.h"
#include "agent/runtime/settings.h"
#include "recorder/clock.h"
#include "recorder/registration.h"
#include "recorder/scoped_lock.h"

namespace uctrace::agent {
namespace {

pthread_mutex_t link_mutex = PTHREAD_MUTEX_INITIALIZER;
char socket_path[sizeof(sockaddr_un::sun_path) + 1];
int link_fd = -1;
ino_t link_inode = 0;
uint64_t errors_seen = 0;
std::atomic<uint64_t> quiet_until_ns{0};

// The program may have closed the descriptor, and its number may now be one of the program's files.
bool OwnsLink() {
  struct stat status {};
  return link_fd >= 0 && fstat(link_fd, &status) == 0 && S_ISSOCK(status.st_mode) &&
         status.st_ino == link_inode;
}

bool TrySend(abi::MessageKind kind, int attached_fd) {
  abi::Message message{abi::kMessageMagic, 1, kind, {}};
  snprintf(message.segment_name, sizeof message.segment_name, "%s", segment.name());
  iovec data{&message, sizeof message};
  msghdr header{};
  header.msg_iov = &data;
  header.msg_iovlen = 1;
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {};
  if (attached_fd >= 0) {
    header.msg_control = control;
    header.msg_controllen = sizeof control;
    cmsghdr* rights = CMSG_FIRSTHDR(&header);
    *rights = {CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
    memcpy(CMSG_DATA(rights), &attached_fd, sizeof(int));
  }
  return sendmsg(link_fd, &header, MSG_DONTWAIT | MSG_NOSIGNAL) == sizeof message;
}

// Returns 0 or an errno.
int Connect() {
  sockaddr_un address{AF_UNIX, {}};
  const size_t length = strlen(socket_path);
  if (length >= sizeof address.sun_path) return ENAMETOOLONG;
  memcpy(address.sun_path, socket_path, length);
  if (address.sun_path[0] == '@') address.sun_path[0] = '\0';
  const int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (fd < 0) return errno;
  // A program that was started with standard output closed must not find the socket there.
  link_fd = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  close(fd);
  struct stat status {};
  if (link_fd < 0 || fstat(link_fd, &status) != 0) return EMFILE;
  link_inode = status.st_ino;
  ucred daemon{};
  socklen_t size = sizeof daemon;
  if (connect(link_fd, reinterpret_cast<sockaddr*>(&address),
              offsetof(sockaddr_un, sun_path) + length) != 0 ||
      getsockopt(link_fd, SOL_SOCKET, SO_PEERCRED, &daemon, &size) != 0) {
    return errno;
  }
  return daemon.uid == 0 || daemon.uid == geteuid() ? 0 : EPERM;
}

bool TryRegister() {
  CloseDaemonLink();
  int error = Connect();
  if (error == 0) {
    const int segment_fd = segment.OpenForReader();
    if (segment_fd < 0 || !TrySend(abi::MessageKind::kRegister, segment_fd)) error = errno;
    if (segment_fd >= 0) close(segment_fd);
  }
  if (error == 0) {
    Log("registered with the daemon at %s", socket_path);
    return true;
  }
  CloseDaemonLink();
  Log("no daemon at %s (%s): `uctrace-ctl dump` can still read the segment", socket_path,
      strerror(error));
  return false;
}

void AskForDump(abi::MessageKind kind) {
  recorder::Add(segment.header().dump_requests, 1);
  if (OwnsLink() && (TrySend(kind, -1) || errno == EAGAIN)) return;
  if (TryRegister()) TrySend(kind, -1);
}

}  // namespace

void RegisterWithDaemon() {
  const recorder::ScopedLock lock(link_mutex);
  snprintf(socket_path, sizeof socket_path, "%s", SocketPath());
  TryRegister();
}

void RequestDump() {
  const recorder::ScopedLock lock(link_mutex);
  // A program that meets errors as a matter of course must not be dumped for each.
  if (std::has_single_bit(++errors_seen)) AskForDump(abi::MessageKind::kDumpForError);
}

void RequestDumpForApplication() {
  const uint64_t now = recorder::ReadNs(CLOCK_MONOTONIC);
  // Whoever holds the lock is asking for a dump already, and may be the interrupted thread.
  if (now < quiet_until_ns || pthread_mutex_trylock(&link_mutex) != 0) return;
  const int saved = errno;
  quiet_until_ns = now + abi::kQuietAfterRequestNs;
  AskForDump(abi::MessageKind::kDumpForApplication);
  pthread_mutex_unlock(&link_mutex);
  errno = saved;
}

void AnnounceGpu() {
  const recorder::ScopedLock lock(link_mutex);
  if (OwnsLink()) TrySend(abi::MessageKind::kUsesGpu, -1);
}

void CloseDaemonLink() {
  if (OwnsLink()) close(link_fd);
  link_fd = -1;
}

}  // namespace uctrace::agent
