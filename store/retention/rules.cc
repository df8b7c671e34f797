#include "store/retention/rules.h"

#include <algorithm>
#include <map>

namespace uctrace::aging {
namespace {

// More than any job has, and little enough that no sum overflows.
constexpr uint64_t kMostJobBytes = uint64_t{1} << 42;
// Without a margin of an eighth, each new dump would need another round.
constexpr uint64_t kMarginDivisor = 8;

struct Causes {
  Cause jobs;
  Cause bytes;
};

uint64_t CountedBytes(const Job& job, uint64_t most) {
  return std::min({job.bytes, kMostJobBytes, most == 0 ? kMostJobBytes : most});
}

// The jobs that may go, in the order in which they do.
std::vector<Job*> Queue(std::span<Job> jobs) {
  std::vector<Job*> queue;
  for (Job& job : jobs) {
    if (job.cause == Cause::kKept) queue.push_back(&job);
  }
  std::ranges::stable_sort(queue, {},
                           [](const Job* job) { return std::pair(job->failed, job->time); });
  // A job that still runs may yet end well, so it does not take the place of a certain failure.
  std::map<std::string_view, const Job*> newest_failures;
  for (const Job* job : queue) {
    if (job->failed && !job->spared) newest_failures[job->work_path] = job;
  }
  std::erase_if(queue, [&](const Job* job) { return newest_failures[job->work_path] == job; });
  return queue;
}

void ApplyQuota(std::span<Job> jobs, const config::Quota& quota, uint64_t most_job_bytes,
                const Causes& causes, model::TimeNs now) {
  const std::vector<Job*> queue = Queue(jobs);
  for (Job* job : queue) {
    if (quota.max_age > 0 && job->time < now - quota.max_age) job->cause = Cause::kAge;
  }
  uint64_t count = 0;
  uint64_t bytes = 0;
  for (const Job& job : jobs) {
    if (job.cause != Cause::kKept) continue;
    ++count;
    bytes += CountedBytes(job, most_job_bytes);
  }
  for (Job* job : queue) {
    if (job->cause != Cause::kKept) continue;
    const bool too_many = quota.max_jobs > 0 && count > quota.max_jobs;
    const bool too_large = quota.max_bytes > 0 && bytes > quota.max_bytes;
    if (!too_many && !too_large) break;
    job->cause = too_many ? causes.jobs : causes.bytes;
    --count;
    bytes -= CountedBytes(*job, most_job_bytes);
  }
}

}  // namespace

void ApplyUserQuota(std::span<Job> jobs, const config::Quota& quota, model::TimeNs now) {
  ApplyQuota(jobs, quota, 0, {Cause::kUserJobs, Cause::kUserBytes}, now);
}

void ApplyNodeQuota(std::span<Job> jobs, const config::Aging& rules, model::TimeNs now) {
  ApplyQuota(jobs, rules.node, rules.user.max_bytes, {Cause::kNodeJobs, Cause::kNodeBytes}, now);
}

void MakeRoom(std::span<Job> jobs, const config::Aging& rules, const Disk& disk,
              bool failure_waits) {
  const uint64_t min_free = std::min(rules.MinFreeOf(disk.capacity), disk.capacity);
  uint64_t free = disk.free;
  for (const Job& job : jobs) {
    if (job.cause != Cause::kKept) free += CountedBytes(job, 0);
  }
  if (free >= min_free) return;
  const uint64_t goal_of_healthy = min_free + min_free / kMarginDivisor;
  const auto queue = Queue(jobs);
  uint64_t attainable = free;
  for (const Job* job : queue) attainable += CountedBytes(*job, 0);
  // Failures do not go for one that would find no room even so.
  const bool helps = failure_waits && attainable >= min_free / config::kReserveDivisorForFailures;
  const uint64_t goal_of_failed = helps ? min_free / 2 : 0;
  for (Job* job : queue) {
    if (free >= (job->failed ? goal_of_failed : goal_of_healthy)) break;
    job->cause = Cause::kFreeSpace;
    free += CountedBytes(*job, 0);
  }
}

}  // namespace uctrace::aging
