#include "daemon/trace/drainer.h"

#include <fcntl.h>

#include <algorithm>
#include <atomic>
#include <list>
#include <mutex>
#include <thread>

#include "daemon/dump/worker.h"
#include "daemon/host/oom_offer.h"
#include "daemon/host/work_path.h"
#include "daemon/trace/traced_process.h"
#include "os/helper.h"
#include "os/spawn.h"

namespace uctrace::daemon {
namespace {

using namespace std::chrono_literals;

constexpr size_t kProcessesPerThread = 16;
constexpr os::Clock::duration kShortestPause = 500us;
constexpr os::Clock::duration kLongestPause = 10ms;
// A ring that was fuller is looked at again soon.
constexpr double kComfortable = 0.1;

void Tell(const Error& problem) { os::TellParent(problem.message.substr(0, kLongestProblem)); }

// A thread, and the processes that it drains in turn.
class Lane {
 public:
  explicit Lane(const std::atomic<bool>& orphaned)
      : orphaned_(orphaned), thread_([this] { Serve(); }) {}

  size_t size() const { return size_; }

  void Add(Segment segment, Task task, TraceRoom& room) {
    const std::lock_guard lock(mutex_);
    arrivals_.emplace_back(std::move(segment), std::move(task), room);
    ++size_;
  }

 private:
  void Serve() {
    std::list<TracedProcess> processes;
    os::Clock::duration pause = kShortestPause;
    while (!orphaned_ || size_ > 0) {
      std::unique_lock lock(mutex_);
      processes.splice(processes.end(), arrivals_);
      lock.unlock();
      double fullest = 0;
      bool backlog = false;
      for (TracedProcess& process : processes) {
        const Result<double> fill = process.Drain(orphaned_);
        if (!fill) Tell(fill.error());
        fullest = std::max(fullest, fill ? *fill : 0);
        backlog |= process.has_backlog();
      }
      size_ -= std::erase_if(processes, std::mem_fn(&TracedProcess::finished));
      pause = fullest > kComfortable ? kShortestPause : std::min(pause * 5 / 4, kLongestPause);
      if (!backlog) std::this_thread::sleep_for(pause);
    }
  }

  const std::atomic<bool>& orphaned_;
  std::mutex mutex_;
  std::list<TracedProcess> arrivals_;
  std::atomic<size_t> size_ = 0;
  std::jthread thread_;
};

Lane* LaneWithRoom(std::list<Lane>& lanes, const std::atomic<bool>& orphaned) {
  const auto emptiest = std::ranges::min_element(lanes, {}, &Lane::size);
  if (emptiest != lanes.end() && emptiest->size() < kProcessesPerThread) return &*emptiest;
  try {
    return &lanes.emplace_back(orphaned);
  } catch (const std::system_error&) {
    return emptiest != lanes.end() ? &*emptiest : nullptr;
  }
}

// Only root can make the owner's folder in the node's work path. If it fails, so will writing.
void PrepareUserFolder(const Task& task) {
  if (!task.serves_node || geteuid() == task.uid) return;
  const Config node{.work_path = std::filesystem::path(task.work_path).parent_path()};
  static_cast<void>(MakeUserFolder(node, {task.uid, task.gid}));
}

}  // namespace

int RunDrainer() {
  os::UnblockSignals();
  OfferToOomKiller();
  TraceRoom room;
  std::atomic<bool> orphaned = false;
  std::list<Lane> lanes;
  os::ScopedFd segment;
  while (std::optional<Task> task = ReceiveTask(segment)) {
    PrepareUserFolder(*task);
    if (const Status changed = os::BecomeHelpersUser(); !changed) {
      Tell(changed.error());
    } else if (Lane* lane = LaneWithRoom(lanes, orphaned)) {
      lane->Add({.fd = std::move(segment)}, std::move(*task), room);
    } else {
      Tell({"cannot start a thread to write the trace"});
    }
  }
  orphaned = true;
  return 0;
}

}  // namespace uctrace::daemon
