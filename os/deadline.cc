#include "os/deadline.h"

#include <poll.h>
#include <pthread.h>

#include <algorithm>

namespace uctrace::os {

Status Await(int fd, short events, const Deadline& deadline) {
  using std::chrono::milliseconds;
  const milliseconds longest(deadline.cancelled ? 200 : 3'600'000);
  for (;;) {
    const auto left = std::chrono::ceil<milliseconds>(deadline.time - Clock::now());
    pollfd wanted{fd, events, 0};
    if (poll(&wanted, 1, static_cast<int>(std::clamp(left, {}, longest).count())) > 0) return Ok{};
    if (deadline.cancelled && deadline.cancelled()) {
      return Error{"was cut short", ErrorCode::kCancelled};
    }
    if (Clock::now() >= deadline.time) return Error{"did not answer in time", ErrorCode::kTimeout};
  }
}

void UseSmallThreadStacks() {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, size_t{2} << 20);
  pthread_setattr_default_np(&attributes);
  pthread_attr_destroy(&attributes);
}

}  // namespace uctrace::os
