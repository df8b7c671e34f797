#pragma once

#include <fcntl.h>

#include <tuple>

#include "os/fd.h"

namespace uctrace::daemon {

// If memory runs out, a worker is a smaller loss than the daemon or a job.
inline void OfferToOomKiller() {
  const os::ScopedFd score(open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC));
  std::ignore = write(score.get(), "1000", 4);
}

}  // namespace uctrace::daemon
