// The file, pipe or lock that a thread sleeps on.
#pragma once

#include <cstdint>

#include "daemon/dump/thread_capture.h"
#include "model/code.h"

namespace uctrace::daemon {

// Sets Stack::blocked_on and lock_holder, if the system call tells. It only reads /proc, since the
// file's own file system may be what hangs.
void DescribeSleep(int32_t pid, const Sleep& sleep, model::Stack& stack);

}  // namespace uctrace::daemon
