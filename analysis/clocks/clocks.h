// Puts the times of all hosts on one clock. docs/clocks.md has the method.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "analysis/clocks/fit.h"
#include "analysis/link/links.h"
#include "model/job.h"

namespace uctrace::analysis {

inline constexpr model::DurationNs kMillisecond = 1'000'000;
inline constexpr model::DurationNs kSecond = 1000 * kMillisecond;

// What a command says about the clocks. It has no hosts if the job has only one.
struct ClockReport {
  struct Host {
    std::string name;
    ClockBasis basis = ClockBasis::kAssumed;
    model::DurationNs offset = 0;  // How far its clock is ahead of the job's.
    model::DurationNs error = 0;
    double drift = 0;  // How much faster it runs, as a fraction.
    double drift_error = 0;
  };

  std::vector<Host> hosts;
  HostIndex reference = 0;
  model::TimeNs start = 0;      // Of the job, on its clock.
  model::DurationNs error = 0;  // The largest of the hosts'.
  model::DurationNs contradiction = 0;
};

class Clocks {
 public:
  // Gives a process with its events, or none if they are not to be used. Only one is held at a
  // time.
  using RingLoader = std::function<std::optional<model::Process>(ProcessIndex)>;

  // Without a loader it goes by the tables alone. A job on one host needs neither.
  explicit Clocks(const model::Job& job, const RingLoader& load = nullptr);

  size_t hosts() const { return names_.size(); }
  HostIndex HostOf(ProcessIndex process) const { return host_of_[process]; }

  // 0 stays "never".
  model::TimeNs JobTime(ProcessIndex process, model::TimeNs local) const;
  model::TimeNs LocalTime(ProcessIndex process, model::TimeNs of_job) const;

  // How far a time of this process, once on the job's clock, may be from the truth.
  model::DurationNs Error(ProcessIndex process, model::TimeNs of_job) const;

  // Times of two processes that are closer than this are in no known order. 0 on one host.
  model::DurationNs ErrorBetween(ProcessIndex a, ProcessIndex b, model::TimeNs of_job) const;

  // With the offsets at `to`, and the worst errors from `from` on. Both are on the job's clock.
  ClockReport Report(model::TimeNs from, model::TimeNs to) const;

  // These rewrite all times, for commands that only show them.
  void Correct(ProcessIndex index, model::Process& process) const;
  void Correct(model::Job& job) const;

 private:
  const HostClock& ClockOf(ProcessIndex process) const { return fit_.hosts[host_of_[process]]; }

  std::vector<std::string> names_;
  std::vector<HostIndex> host_of_;
  ClockFit fit_;
  model::TimeNs start_ = 0;
};

}  // namespace uctrace::analysis
