// Decides when aging runs, and runs it on a thread of its own.
#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <thread>

#include "daemon/host/config.h"
#include "daemon/watch/segment.h"
#include "store/retention/aging.h"

namespace uctrace::daemon {

// Any thread may call it.
class Ager {
 public:
  struct Needs {
    std::set<aging::JobKey> running;
    bool failure_waits = false;
  };

  // Both are called on its thread: `needs` before each pass, and `made_room` after one that has
  // removed something.
  Ager(const LiveConfig& config, std::function<Needs()> needs, std::function<void()> made_room);
  ~Ager();  // Cuts a pass short.

  // Has this place aged soon.
  void NoteUse(const Segment& segment, const std::string& job_key,
               const std::filesystem::path& work_path);
  void AgeNodeSoon(
      bool urgent = false);  // An urgent pass does not wait for the rest after the last.

  // Lets what is due begin at once, and says whether all is done.
  bool TryFinish();

  // How many times over this job and its user's other running jobs fill that user's limit on
  // bytes in the node's work path. Aging spares them, so only not writing can bound them.
  uint32_t Excess(const aging::JobKey& job);

 private:
  using Places = std::map<std::pair<uint32_t, std::filesystem::path>, os::User>;

  void Schedule();
  void Serve();
  void RunPass(const Places& places, bool node);
  void Learn(const aging::Request& request, const Needs& needs, const aging::Outcome& outcome);

  const LiveConfig& config_;
  const std::function<Needs()> needs_;
  const std::function<void()> made_room_;
  std::mutex mutex_;
  std::condition_variable changed_;
  Places places_;
  bool node_due_ = false;
  std::optional<os::Clock::time_point> due_;
  os::Clock::time_point rested_;
  // Each user's latest job, and when it was last dumped. They are about to look at it.
  std::map<uint32_t, std::pair<std::string, os::Clock::time_point>> latest_;
  std::map<aging::JobKey, uint32_t> excess_;
  bool working_ = false;
  bool urgent_ = false;
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

}  // namespace uctrace::daemon
