// The processes that a daemon watches, and when each is dumped. Any thread may call it.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "daemon/dump/ager.h"
#include "daemon/dump/dump_pace.h"
#include "daemon/dump/dump_queue.h"
#include "daemon/gpu/watch.h"
#include "daemon/host/config.h"
#include "daemon/trace/tracer.h"
#include "daemon/verdicts/errands.h"
#include "daemon/verdicts/history.h"
#include "daemon/watch/admission.h"
#include "daemon/watch/death_journal.h"
#include "daemon/watch/death_watch.h"
#include "daemon/watch/followed_job.h"
#include "daemon/watch/probe.h"
#include "daemon/watch/runs.h"
#include "daemon/watch/segment.h"
#include "daemon/watch/stall.h"
#include "daemon/watch/usage_log.h"

namespace uctrace::daemon {

// A process that is to be watched.
struct Arrival {
  SharedSegment segment;
  os::ProcessHandle handle;
  int connection = -1;  // The one on which it has registered.
  std::string kept_as;  // Its key, if it comes from systemd's descriptor store.
};

class Node {
 public:
  using Id = Segment::Identity;
  using Cancelled = std::function<bool()>;

  Node(const LiveConfig& config, Admission& admission);
  ~Node() { gpus_.Stop(); }

  // ---- For the event loop (node.cc) ----

  // Returns a descriptor that becomes readable when the process has ended, if there is one.
  Result<os::ScopedFd> Watch(Arrival arrival);
  void NoteError(Id id);
  void NoteDumpRequest(Id id);
  void NoteGpu(Id id);
  void NoteHangUp(Id id, model::TimeNs time);
  void NoteEnded(Id id);
  void NoteNewSettings();

  // The names of the segments that it watches.
  std::set<std::string> SegmentNames();

  // Does what is due, and says how soon to call again.
  os::Clock::duration Tick();

  // Dumps every living process, and makes TryLeave true soon.
  void BeginShutdown();

  // Whether the daemon may end now. Once it has said so, it admits no new run.
  bool TryLeave();

  // ---- For clients (node_requests.cc) ----

  std::shared_ptr<const Config> config() const { return config_.Get(); }
  model::Reports List(uint32_t uid, model::Scope scope, bool with_totals,
                      const Cancelled& cancelled);
  model::Reports Dump(uint32_t uid, const model::DumpRequest& request);
  // Of one job, or of all if `job_key` is empty.
  std::vector<SharedSegment> Living(uint32_t uid, const std::string& job_key);
  // False if it is leaving.
  bool BeginRun(const os::Peer& caller, const model::RunBegin& run, Admission::Ticket ticket);
  // Both give nothing for a run that has not begun, and give up if the caller does.
  std::optional<model::RunOutcome> EndRun(const os::Peer& caller, const model::RunEnd& request,
                                          const Cancelled& cancelled);
  std::optional<model::Stall> AwaitStall(uint32_t uid, const std::string& run_id, uint64_t after,
                                         const Cancelled& cancelled);

  // ---- Verdicts, also for clients (node_verdicts.cc) ----

  History& history() { return history_; }
  // Of the job's living processes, as from store::Hold.
  std::vector<std::string> Tables(uint32_t uid, const std::string& job_key);
  // Nothing once the run and its jobs are over.
  std::optional<model::Verdict> AwaitVerdict(uint32_t uid, const std::string& run_id,
                                             uint64_t after, const Cancelled& cancelled);

 private:
  static constexpr std::chrono::milliseconds kCancelInterval{200};

  // A dead process whose last dump could not be written.
  struct Held {
    os::Clock::time_point retry;
    bool failure = false;
  };

  struct QuotaTickets {
    Admission::Ticket process;
    Admission::Ticket memory;
  };

  using SharedJob = std::shared_ptr<FollowedJob>;

  // For the hook of a `run`.
  struct KeptVerdict {
    uint32_t uid = 0;
    std::string run_id;
    model::Verdict verdict;
  };

  struct Watched {
    SharedSegment segment;
    DeathWatch death;
    ActivityProbe probe;
    Progress progress;
    int32_t pid = 0;  // Its own word, if there is none from the kernel.
    std::string job_key;
    std::string run_id;
    std::optional<model::DurationNs> own_stall_timeout;
    std::string kept_as;
    QuotaTickets tickets;
    os::Clock::time_point sampled;
    DumpPace requests;
    UsageLog usage;
    std::optional<abi::SchedulingRow> scheduling;  // For a process that ends without MPI_Finalize.
    model::TimeNs scheduling_due = 0;
    std::shared_ptr<const ProcessRoot> root;
    SharedJob job;
    bool is_in_fault = false;  // It stands still in a handler of one.
    std::string held_dump;  // With its stacks in a long wait. It is written only if the job fails.
    bool job_is_overdue = false;
    bool claimed = false;
    bool uses_gpu = false;
    bool error_dump_due = false;
    bool stall_dump_due = false;
    std::optional<model::Death> end;  // Once no more can be learned of it.
    int attempts = 0;                 // At its last dump.
    std::optional<Held> held;
    std::optional<model::Report> last_report;  // Unset while an attempt is under way.
  };
  using SharedWatched = std::shared_ptr<Watched>;
  using Lock = std::unique_lock<std::mutex>;

  // Any thread, with or without the mutex.
  Result<QuotaTickets> Admit(const Arrival& arrival);
  void Submit(DumpOrder order);
  // These take the mutex.
  void DumpOrphansOf(const Run& run, const model::RunEnd& request);
  Ager::Needs NeedsOfAging();
  void RetryHeldNow();
  bool HasRoomToHold(const Segment& segment);
  void DumpOrphansOfEarlierRuns(uint32_t uid, const std::string& run_id);
  // Lets the dump go elsewhere, or its segment be dropped, if no work path takes it.
  void AllowLastResorts(DumpOrder& order);
  // Takes a share of the user's descriptors. None if it has ended and another daemon sees to it.
  std::optional<DumpOrder> OrderForUnwatched(Segment segment, const model::Report& read);

  // The rest need the mutex held.
  std::shared_ptr<OomCounter> OomCounterOf(int32_t pid);
  void Sample(Watched& process);
  os::Clock::duration SampleAll();
  void SampleUsage(Watched& process, bool memory_has_changed);
  static void SampleScheduling(Watched& process);
  void CaptureStalls();
  void HoldDump(const SharedWatched& process);
  void DumpStall(const std::vector<SharedWatched>& job);
  void ServeDumpRequest(const SharedWatched& process, os::Clock::time_point now);
  void SetGauges();
  DumpOrder OrderFor(Watched& process, model::DumpReason reason) const;
  std::vector<SharedWatched> ProcessesOf(const Run& run) const;
  void AwaitStragglers(Lock& lock, const Run& run);

  // ---- Last dumps (node_ends.cc) ----
  void Journal(const Watched& process);
  void DumpIfDead(const SharedWatched& process);
  void SubmitLastDump(const SharedWatched& process, const std::string& work_path = {},
                      bool in_user_folder = false);
  void FinishLastDump(const SharedWatched& process, const Reply& reply);
  void AwaitLastDump(Lock& lock, const SharedWatched& process, const Cancelled& cancelled);

  // ---- Verdicts (node_verdicts.cc) ----
  SharedJob Follow(const Segment& segment, const model::Process& outline, const Watched& process);
  void NoteEndInJob(FollowedJob& job, const model::Report& report);
  void FollowJobs(bool sampled);
  void Conclude(const SharedJob& job);
  void Forget(const FollowedJob& job);
  void Judge(const SharedJob& job, model::JudgeTask::Kind kind);
  void PassOn(FollowedJob& job, const model::Judgement& judgement);
  void NoteJudgement(const SharedJob& job, model::JudgeTask::Kind kind,
                     const model::Judgement& judgement);
  void Cancel(const SharedJob& job);
  void OpenHistory();
  void RebuildHistory();  // Without the mutex.

  const LiveConfig& config_;
  Admission& admission_;
  std::mutex mutex_;
  std::condition_variable dumped_;
  std::condition_variable stalled_;
  std::condition_variable verdict_given_;
  std::map<Id, SharedWatched> processes_;
  std::map<std::pair<uint32_t, std::string>, SharedJob> jobs_;  // By owner and key.
  std::deque<KeptVerdict> verdicts_;
  uint64_t verdicts_given_ = 0;
  uint32_t hooks_run_ = 0;
  History history_{config_};
  const model::TimeNs started_at_ = RealTime();
  std::map<std::string, std::weak_ptr<OomCounter>> oom_counters_;
  ProcessRoots roots_;
  Runs runs_;
  DeathJournal journal_;
  Tracer tracer_{config_};
  os::Clock::time_point next_sample_;
  uint64_t memory_in_use_ = 0;  // On the node, when that last changed much.
  const os::Clock::time_point started_ = os::Clock::now();
  std::optional<os::Clock::time_point> shutdown_;  // When it was told to stop.
  bool ever_used_ = false;
  bool leaving_ = false;
  // Last, because their threads use the rest until they are destroyed.
  Ager ager_;
  GpuWatch gpus_{config_, [this](DumpOrder order) { queue_.Submit(std::move(order)); }};
  DumpQueue queue_;
  Errands errands_;
};

}  // namespace uctrace::daemon
