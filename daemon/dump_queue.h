// Has dumps written by worker processes, a few at a time.
#pragma once

#include <condition_variable>
#include <functional>
#include <list>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "daemon/config.h"
#include "daemon/segment.h"
#include "model/dump.h"
#include "proto/daemon.pb.h"

namespace uctrace::daemon {

struct DumpOrder {
  SharedSegment segment;
  std::string job_key;
  model::DumpReason reason = model::DumpReason::kRequested;
  std::optional<model::Death> death;
  model::TimeNs last_progress = 0;
  std::string work_path;  // If the caller has chosen one.
  // Called exactly once, on a thread of the queue.
  std::function<void(const proto::Report&)> done;
};

// The dumps of one segment are written in the order in which they were submitted.
class DumpQueue {
 public:
  explicit DumpQueue(const Config& config);
  ~DumpQueue();  // Finishes what was submitted.

  void Submit(DumpOrder order);
  bool Empty();

 private:
  void Serve();
  std::optional<DumpOrder> Take(bool wait);
  std::list<DumpOrder> TakeJobOf(const DumpOrder& order);

  const Config& config_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::list<DumpOrder> waiting_;
  std::set<Segment::Identity> busy_;
  bool stopping_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace uctrace::daemon
