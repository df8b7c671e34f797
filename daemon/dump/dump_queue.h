// Has dumps written by worker processes, a few at a time.
#pragma once

#include <condition_variable>
#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "daemon/dump/dump_order.h"

namespace uctrace::daemon {

// The dumps of one segment are written in the order in which they were submitted. No user's dumps
// wait for another's.
class DumpQueue {
 public:
  explicit DumpQueue(const LiveConfig& config) : writer_(config) {}
  ~DumpQueue();  // Finishes what was submitted.

  void Submit(DumpOrder order);
  bool Empty();

 private:
  std::list<DumpOrder>::iterator Next();  // Needs the mutex held.
  void WakeOrHire();                      // Likewise.
  void Serve();
  std::optional<DumpOrder> Take(bool wait);

  DumpWriter writer_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::list<DumpOrder> waiting_;
  std::map<Segment::Identity, uint32_t> busy_;  // With each segment's owner.
  bool stopping_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace uctrace::daemon
