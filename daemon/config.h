// How a daemon was started.
#pragma once

#include <unistd.h>

#include <cstdint>
#include <filesystem>
#include <string>

#include "recorder/settings.h"

namespace uctrace::daemon {

struct Config {
  std::filesystem::path work_path;  // Absolute.
  recorder::DumpSettings defaults;
  bool is_private = false;  // It leaves with its last process.

  // For a user's processes that name no work path, or one that cannot be written.
  std::filesystem::path WorkPathOf(uint32_t uid) const {
    return uid == geteuid() ? work_path : work_path / ("user-" + std::to_string(uid));
  }
};

}  // namespace uctrace::daemon
