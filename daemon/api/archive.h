// Answers a remote caller's questions about dumps and counters, through readers. Any thread may
// call it.
#pragma once

#include "daemon/api/readers.h"
#include "daemon/watch/node.h"

namespace uctrace::proto {
class Counters;
class FetchRequest;
class ListDumpsRequest;
class Piece;
class StoredDumps;
class StoredJobs;
}  // namespace uctrace::proto

namespace uctrace::daemon {

struct Caller {
  uint32_t uid = 0;
  GiveUp cancelled;
};

class Archive {
 public:
  explicit Archive(Node& node) : node_(node) {}

  proto::StoredJobs ListJobs(const Caller& caller);
  proto::StoredDumps ListDumps(const Caller& caller, const proto::ListDumpsRequest& request);
  // Stops when `send` returns false.
  Status Fetch(const Caller& caller, const proto::FetchRequest& request,
               const std::function<bool(const proto::Piece&)>& send);
  proto::Counters Count(const Caller& caller, const std::string& job_key);

  void DismissIdleReaders(bool all) { readers_.DismissIdle(all); }

 private:
  // One for each user whose dumps the caller may see, with the work paths that may hold some.
  std::map<uint32_t, proto::ReaderTask> TasksFor(const Caller& caller) const;

  Node& node_;
  Readers readers_;
};

}  // namespace uctrace::daemon
