// Work that waits for helpers, hooks or the disk, and so must be kept off the event loop. Any
// thread may call it.
#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <list>
#include <mutex>
#include <set>
#include <thread>
#include <vector>

namespace uctrace::daemon {

// One lane's errands run one after the other, and lanes side by side, up to a bound.
class Errands {
 public:
  ~Errands();  // Finishes them, so those that wait must heed `stopping`.

  bool TrySubmit(int64_t lane, std::function<void()> errand);  // False if no thread can be had.
  bool Empty();
  bool stopping() const { return stopping_; }

 private:
  struct Errand {
    int64_t lane;
    std::function<void()> work;
  };

  void Serve();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::list<Errand> waiting_;
  std::set<int64_t> busy_;  // Lanes.
  std::vector<std::thread> threads_;
  std::atomic<bool> stopping_ = false;
};

}  // namespace uctrace::daemon
