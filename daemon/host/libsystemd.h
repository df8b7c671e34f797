// The functions of libsystemd that the daemon calls. conda-forge has the library without headers.
#pragma once

#include <sys/types.h>
#include <sys/uio.h>

#include <cstdint>

extern "C" {
int sd_is_socket(int fd, int family, int type, int listening);
int sd_journal_sendv(const iovec* fields, int count);
int sd_listen_fds_with_names(int unset_environment, char*** names);
int sd_notify(int unset_environment, const char* state);
int sd_pid_notify_with_fds(pid_t pid, int unset_environment, const char* state, const int* fds,
                           unsigned count);
int sd_watchdog_enabled(int unset_environment, uint64_t* microseconds);
}

inline constexpr int kFirstListenFd = 3;
