// What the glibc and the kernel headers of RHEL 8 lack. All of it is safe in a signal handler.
#pragma once

#include <dirent.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <charconv>
#include <cstring>

namespace uctrace::os {

// These have one number on all architectures.
inline constexpr long kSysPidfdSendSignal = 424;
inline constexpr long kSysPidfdOpen = 434;
inline constexpr long kSysCloseRange = 436;

template <typename Visit>
void ForEachName(int folder, const Visit& visit) {
  alignas(dirent64) std::array<char, 4096> entries;
  while (true) {
    const long size = syscall(SYS_getdents64, folder, entries.data(), entries.size());
    if (size <= 0) return;
    for (long at = 0; at < size;) {
      const auto* entry = reinterpret_cast<const dirent64*>(entries.data() + at);
      if (std::strcmp(entry->d_name, ".") != 0 && std::strcmp(entry->d_name, "..") != 0) {
        visit(entry->d_name);
      }
      at += entry->d_reclen;
    }
  }
}

// Closes every descriptor from `first` on. On failure errno says why.
inline bool TryCloseFrom(int first) {
  if (syscall(kSysCloseRange, first, ~0U, 0) == 0) return true;
  close(first);  // So that there is room for the next.
  const int folder = open("/proc/self/fd", O_RDONLY | O_DIRECTORY);
  if (folder < 0) return false;
  ForEachName(folder, [&](const char* name) {
    int fd = -1;
    std::from_chars(name, name + std::strlen(name), fd);
    if (fd >= first && fd != folder) close(fd);
  });
  close(folder);
  return true;
}

}  // namespace uctrace::os
