// A thread's totals over time, in bounded room.
#pragma once

#include "agent/record/thread.h"

namespace uctrace::agent {

// Between two calls: adds a row with the totals at the end of the last one.
[[gnu::cold]] void CloseWindow(Thread& thread);

}  // namespace uctrace::agent
