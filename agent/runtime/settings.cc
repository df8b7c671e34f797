#include "agent/runtime/settings.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "agent/runtime/recording.h"
#include "recorder/registration.h"

namespace uctrace::agent {
namespace {

constexpr off_t kLargestFile = 4096;

char node_lines[kLargestFile + 1];  // Each ends with a NUL.
size_t node_bytes = 0;

const char* OwnValue(const char* variable) {
  const char* value = getenv(variable);
  return value == nullptr ? "" : value;
}

bool IsAcceptable(const struct stat& file) {
  return S_ISREG(file.st_mode) && file.st_size <= kLargestFile &&
         (file.st_uid == 0 || file.st_uid == geteuid());
}

bool TryRead(const char* path) {
  const int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY);
  if (fd < 0) return false;
  struct stat file {};
  const bool acceptable = fstat(fd, &file) == 0 && IsAcceptable(file);
  const ssize_t bytes = acceptable ? read(fd, node_lines, kLargestFile) : -1;
  close(fd);
  if (bytes < 0) return false;
  node_bytes = bytes;
  std::replace(node_lines, node_lines + bytes, '\n', '\0');
  return true;
}

}  // namespace

const char* SocketPath() {
  const char* path = OwnValue("UCTRACE_SOCKET");
  return *path == '\0' ? abi::kDefaultSocket : path;
}

void LoadNodeSettings() {
  const char* socket = SocketPath();
  char path[sizeof(sockaddr_un::sun_path) + sizeof abi::kNodeSettingsSuffix];
  const size_t length = snprintf(path, sizeof path, "%s%s", socket, abi::kNodeSettingsSuffix);
  struct stat file {};
  if (*socket == '@' || length >= sizeof path || lstat(path, &file) != 0) return;
  // Asked before it is opened too, since opening a pipe or a device has effects.
  if (IsAcceptable(file) && TryRead(path)) {
    Log("the node's settings are in %s", path);
  } else {
    Log("passing over %s: it is not a small, readable file of root or this user", path);
  }
}

const char* SettingOf(const char* variable) {
  const char* own = OwnValue(variable);
  if (*own != '\0') return own;
  const size_t length = strlen(variable);
  for (const char* line = node_lines; line < node_lines + node_bytes; line += strlen(line) + 1) {
    if (strncmp(line, variable, length) == 0 && line[length] == '=') return line + length + 1;
  }
  return "";
}

}  // namespace uctrace::agent
