// The daemon's end of the drainers (daemon/trace/drainer.h): one for each job that is traced.
// It never waits, and touches no work path. The caller lets one thread in at a time.
#pragma once

#include <map>
#include <string>
#include <utility>

#include "daemon/host/config.h"
#include "daemon/watch/segment.h"

namespace uctrace::daemon {

class Tracer {
 public:
  explicit Tracer(const LiveConfig& config) : config_(config) {}

  void Add(const SharedSegment& segment, const std::string& job_key);
  void Remove(const Segment& segment, const std::string& job_key);

  // Why that job's trace has stopped, as a sentence; empty if nothing is known to be wrong.
  std::string ProblemOf(const Segment& segment, const std::string& job_key) const;

  // Starts drainers, replaces those that have died and ends those that are not needed.
  void Tick();
  bool empty() const { return jobs_.empty(); }

 private:
  struct Member {
    SharedSegment segment;
    bool handed_over = false;
  };

  struct Job {
    std::map<Segment::Identity, Member> members;
    os::Helper drainer;  // A trace is readable at whatever instruction it dies.
    int starts = 0;
    os::Clock::time_point next_start;
    std::string problem;
  };
  using Key = std::pair<uint32_t, std::string>;

  Status Admit(uint32_t uid, const config::TraceLimits& limits) const;
  static void NoteProblem(const Key& key, Job& job, const std::string& problem);
  static Status Start(Job& job);
  static void Listen(const Key& key, Job& job);
  static void HandOver(Job& job, const Config& config);

  const LiveConfig& config_;
  std::map<Key, Job> jobs_;
};

}  // namespace uctrace::daemon
