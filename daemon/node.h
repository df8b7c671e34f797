// The processes that a daemon watches, and when each is dumped. Any thread may call it.
#pragma once

#include <condition_variable>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "daemon/config.h"
#include "daemon/death_watch.h"
#include "daemon/dump_queue.h"
#include "daemon/probe.h"
#include "daemon/runs.h"
#include "daemon/segment.h"
#include "daemon/stall.h"

namespace uctrace::daemon {

class Node {
 public:
  using Id = Segment::Identity;
  using Cancelled = std::function<bool()>;

  explicit Node(const Config& config) : config_(config), queue_(config) {}

  // ---- For the event loop (node.cc) ----

  // Returns a descriptor that becomes readable when the process has ended, if there is one.
  os::ScopedFd Register(const SharedSegment& segment, os::ProcessHandle handle);
  void NoteError(Id id);
  void NoteHangUp(Id id, model::TimeNs time);
  void NoteEnded(Id id);

  // Does what is due, and says how soon to call again.
  os::Clock::duration Tick();

  // Dumps every living process, and makes TryLeave true soon.
  void BeginShutdown();

  // Whether the daemon may end now. Once it has said so, it admits no new run.
  bool TryLeave();

  // ---- For clients (node_requests.cc) ----

  const Config& config() const { return config_; }
  proto::Reports List(uint32_t uid, proto::Scope scope);
  proto::Reports Dump(uint32_t uid, const proto::DumpRequest& request);
  bool BeginRun(const os::Peer& caller, const proto::Run& run);  // False if it is leaving.
  // Both give nothing for a run that has not begun, and give up if the caller does.
  std::optional<proto::EndRunReply> EndRun(const os::Peer& caller,
                                           const proto::EndRunRequest& request,
                                           const Cancelled& cancelled);
  std::optional<proto::Stall> AwaitStall(uint32_t uid, const proto::AwaitStallRequest& request,
                                         const Cancelled& cancelled);

 private:
  struct Watched {
    SharedSegment segment;
    DeathWatch death;
    ActivityProbe probe;
    Progress progress;
    std::string job_key;
    std::string run_id;
    os::Clock::time_point sampled;
    bool claimed = false;
    bool error_dump_due = false;
    bool stall_dump_due = false;
    bool settled = false;  // Its last dump is on the way. It is forgotten once that is done.
    std::optional<proto::Report> last_report;
  };
  using SharedWatched = std::shared_ptr<Watched>;
  using Lock = std::unique_lock<std::mutex>;

  // All but the last of these need the mutex held.
  std::shared_ptr<OomCounter> OomCounterOf(int32_t pid);
  void Sample(Watched& process);
  void SettleIfDead(const SharedWatched& process);
  void CaptureStalls();
  DumpOrder OrderFor(const Watched& process, model::DumpReason reason) const;
  std::vector<SharedWatched> ProcessesOf(const Run& run) const;
  void AwaitLastDumps(Lock& lock, const Run& run, const Cancelled& cancelled);
  void AwaitStragglers(Lock& lock, const Run& run);
  void DumpOrphansOf(const Run& run, const proto::EndRunRequest& request);

  const Config& config_;
  std::mutex mutex_;
  std::condition_variable dumped_;
  std::condition_variable stalled_;
  std::map<Id, SharedWatched> processes_;
  std::map<std::string, std::weak_ptr<OomCounter>> oom_counters_;
  Runs runs_;
  os::Clock::time_point next_sample_;
  const os::Clock::time_point started_ = os::Clock::now();
  std::optional<os::Clock::time_point> shutdown_;  // When it was told to stop.
  bool ever_used_ = false;
  bool leaving_ = false;
  DumpQueue queue_;  // Last, because its threads use the rest until it is destroyed.
};

}  // namespace uctrace::daemon
