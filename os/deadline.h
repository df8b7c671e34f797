// The one way to wait for something that may never come.
#pragma once

#include <poll.h>
#include <functional>
#include <future>
#include <optional>
#include <system_error>
#include <thread>

#include "os/fd.h"

namespace uctrace::os {

struct Deadline {
  static Deadline In(Clock::duration timeout, std::function<bool()> cancelled = {}) {
    return {Clock::now() + timeout, std::move(cancelled)};
  }
  static Deadline Now() { return {Clock::now()}; }

  Clock::time_point time = Clock::time_point::max();
  std::function<bool()> cancelled;  // If set, it is asked a few times a second.
};

// Waits for poll's `events`, or for the descriptor's end. Fails with kTimeout or kCancelled.
Status Await(int fd, short events, const Deadline& deadline);

// True once a read would not block, which includes the end of the input.
inline bool WaitReadable(int fd, Clock::time_point deadline) {
  return static_cast<bool>(Await(fd, POLLIN, {deadline}));
}

// Work on a thread of its own, for calls that take no deadline, such as those into a file system
// whose server is gone. It is left running if it is late, so it must own all that it uses.
template <typename Value>
class Background {
 public:
  explicit Background(std::function<Value()> work) {
    const auto task = std::make_shared<std::packaged_task<Value()>>(std::move(work));
    result_ = task->get_future();
    try {
      std::thread([task] { (*task)(); }).detach();
    } catch (const std::system_error&) {
      (*task)();
    }
  }

  std::optional<Value> TryGet(Clock::time_point deadline) {
    if (result_.wait_until(deadline) != std::future_status::ready) return std::nullopt;
    return result_.get();
  }

 private:
  std::future<Value> result_;
};

template <typename Work>
auto WithTimeout(Clock::duration timeout, Work work) -> std::optional<decltype(work())> {
  return Background<decltype(work())>(std::move(work)).TryGet(Clock::now() + timeout);
}

// Threads get the size of `ulimit -s` by default, which sites raise to gigabytes for Fortran.
void UseSmallThreadStacks();

}  // namespace uctrace::os
