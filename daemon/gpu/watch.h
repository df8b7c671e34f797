// Has an NVML helper run for each user whose processes use a GPU, and adds what it says to their
// dumps. A dump that waits for a GPU waits here, where it holds neither a worker nor the queue.
#pragma once

#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <thread>

#include "daemon/dump/dump_order.h"
#include "daemon/gpu/inquiry.h"

namespace uctrace::daemon {

// Any thread may call it, and none is kept waiting by a GPU.
class GpuWatch {
 public:
  using Next = std::function<void(DumpOrder)>;

  // `next` gets every order, those of one segment in their order. It must not call back.
  GpuWatch(const LiveConfig& config, Next next) : config_(config), next_(std::move(next)) {}
  ~GpuWatch() { Stop(); }

  // Passes on what still waits. After it, only Forget may be called.
  void Stop();

  // From when a process first shows a GPU until its last dump has been written.
  void Listen(const Segment& segment);
  void Forget(const Segment& segment);

  void Submit(DumpOrder order);
  bool Empty();

  // The daemon is about to be killed, so dumps wait only for a GPU that answers promptly.
  void Hurry();

 private:
  struct Waiting {
    DumpOrder order;
    GpuInquiry inquiry;
  };

  struct User {
    explicit User(const Segment& first) : helper(first.owner, first.adopted) {}

    NvmlProcess helper;
    std::map<Segment::Identity, model::TimeNs> processes;  // With the time to heed Xids from.
    std::list<Waiting> waiting;
  };

  // These need the mutex held. The last two return when to call them again.
  User& UserOf(const Segment& segment);
  void Wake();
  os::Clock::time_point Tend(User& user);
  os::Clock::time_point Release(User& user);

  void Serve();

  const LiveConfig& config_;
  const Next next_;
  const model::TimeNs started_ = RealTime();
  std::mutex mutex_;
  std::map<uint32_t, User> users_;
  os::Clock::time_point last_moment_ = os::Clock::time_point::max();
  bool stopping_ = false;
  os::ScopedFd alarm_;
  std::thread thread_;  // Only once a GPU was seen.
};

}  // namespace uctrace::daemon
