// What one dump wants to know of the GPUs, and how long it waits for that.
#pragma once

#include <optional>
#include <vector>

#include "daemon/gpu/helper_process.h"
#include "daemon/watch/death_watch.h"
#include "model/process.h"

namespace uctrace::daemon {

class GpuInquiry {
 public:
  // Xid errors from `heed_from` on concern the process, so it is said if any may have been missed.
  // Without a timeout, it is content with what is known already.
  GpuInquiry(const model::Process& outline, model::TimeNs heed_from,
             std::optional<model::DurationNs> timeout);

  // Keeps the answers that have come. Call it after each piece of news.
  void Update(const NvmlProcess& helper);

  // It waits only for the GPUs that the process used. A call's time counts from when it was made,
  // so that later dumps do not wait for the same hang again.
  os::Clock::time_point Deadline(const NvmlProcess& helper) const;

  // All of the host's GPUs, if the process used one.
  std::vector<model::GpuState> Conclude(const NvmlProcess& helper) const;

 private:
  struct Subject {
    model::Gpu gpu;
    std::optional<NvmlProcess::Gpu> answer;
  };

  bool HasAnswered(const NvmlProcess::Gpu& gpu) const;
  std::optional<os::Clock::time_point> AwaitedSince(const Subject& subject,
                                                    const NvmlProcess& helper) const;
  std::string WhyUnanswered(const NvmlProcess& helper, const NvmlProcess::Gpu* gpu) const;
  model::GpuState OfUsed(const NvmlProcess& helper, const NvmlProcess::Gpu& gpu) const;
  model::GpuState OfUnlisted(const NvmlProcess& helper, const model::Gpu& used) const;
  model::GpuState OfUnused(const NvmlProcess::Gpu& gpu) const;

  std::vector<Subject> subjects_;
  model::TimeNs start_time_;
  model::TimeNs heed_from_;
  std::optional<model::DurationNs> timeout_;
  os::Clock::time_point asked_ = os::Clock::now();
  model::TimeNs asked_time_ = RealTime();
};

}  // namespace uctrace::daemon
