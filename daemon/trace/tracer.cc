#include "daemon/trace/tracer.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>

#include "daemon/dump/dump_order.h"
#include "daemon/host/log.h"
#include "daemon/trace/drainer.h"
#include "daemon/watch/death_watch.h"
#include "model/text.h"

namespace uctrace::daemon {
namespace {

// Between two starts of a job's drainer. It doubles up to so many times, to about a minute.
constexpr std::chrono::milliseconds kFirstPause{30};
constexpr int kMostDoublings = 11;

}  // namespace

void Tracer::Add(const SharedSegment& segment, const std::string& job_key) {
  jobs_[{segment->owner.uid, job_key}].members[segment->identity] = {segment};
}

void Tracer::Remove(const Segment& segment, const std::string& job_key) {
  const auto job = jobs_.find({segment.owner.uid, job_key});
  if (job != jobs_.end()) job->second.members.erase(segment.identity);
}

std::string Tracer::ProblemOf(const Segment& segment, const std::string& job_key) const {
  const auto job = jobs_.find({segment.owner.uid, job_key});
  return job != jobs_.end() ? job->second.problem : "";
}

Status Tracer::Admit(uint32_t uid, const config::TraceLimits& limits) const {
  if (!limits.enabled) return Error{"this node keeps no traces (limits.trace.enabled)"};
  const uint64_t running = std::ranges::count_if(
      jobs_, [&](const auto& job) { return job.first.first == uid && job.second.drainer; });
  if (limits.max_jobs == 0 || running < limits.max_jobs) return Ok{};
  return Error{fmt::format("this node traces only {} of a user at a time (limits.trace.max_jobs)",
                           model::CountText(limits.max_jobs, "job"))};
}

void Tracer::NoteProblem(const Key& key, Job& job, const std::string& problem) {
  if (std::exchange(job.problem, problem) == problem) return;
  LogRefusal(key.first, fmt::format("job {} of uid {}: {}", key.second, key.first, problem));
}

Status Tracer::Start(Job& job) {
  job.next_start = os::Clock::now() + kFirstPause * (1 << std::min(job.starts++, kMostDoublings));
  Result<os::Helper> drainer =
      os::Helper::Start({kDrainerRole, job.members.begin()->second.segment->User()});
  if (!drainer) return drainer.error();
  job.drainer = std::move(*drainer);
  for (auto& [id, member] : job.members) member.handed_over = false;
  return Ok{};
}

// One message at a time, since its owner can make a drainer say anything.
void Tracer::Listen(const Key& key, Job& job) {
  const auto problem = job.drainer.channel().Receive(kLongestProblem, os::Deadline::Now());
  if (problem) return NoteProblem(key, job, *problem);
  if (problem.error().code == ErrorCode::kTimeout) return;
  LogRefusal(key.first, fmt::format("job {} of uid {}: its drainer has died; starting another",
                                    key.second, key.first));
  job.drainer.Stop();
}

void Tracer::HandOver(Job& job, const Config& config) {
  for (auto& [id, member] : job.members) {
    if (member.handed_over) continue;
    // Our own descriptor holds our claim, which must not outlive us in a drainer.
    const os::ScopedFd own = os::Reopen(member.segment->fd.get(), O_RDONLY | O_NONBLOCK);
    const std::string task = Pack(TaskFor(*member.segment, config));
    member.handed_over = own && job.drainer.channel().Send(task, os::Deadline::Now(), own.get());
    if (own && !member.handed_over) return;
  }
}

void Tracer::Tick() {
  const std::shared_ptr<const Config> config = config_.Get();
  const config::TraceLimits& limits = config->settings.limits.trace;
  for (auto& [key, job] : jobs_) {
    if (job.members.empty() || !limits.enabled) job.drainer.Stop();
    if (job.drainer) Listen(key, job);
    if (!job.drainer && !job.members.empty() && os::Clock::now() >= job.next_start) {
      Status started = Admit(key.first, limits);
      if (started) started = Start(job);
      if (!started) NoteProblem(key, job, started.error().message);
    }
    if (job.drainer) HandOver(job, *config);
  }
  std::erase_if(jobs_, [](const auto& entry) { return entry.second.members.empty(); });
}

}  // namespace uctrace::daemon
