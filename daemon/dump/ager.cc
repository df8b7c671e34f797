#include "daemon/dump/ager.h"

#include <fmt/core.h>
#include <malloc.h>

#include <algorithm>

#include "daemon/host/log.h"
#include "daemon/host/metrics.h"
#include "model/text.h"

namespace uctrace::daemon {
namespace {

using namespace std::chrono_literals;

constexpr auto kDelay = 1s;  // One pass serves all the ranks of a job.
constexpr auto kLongestPause = 1h;
constexpr auto kGraceOfLatestJob = 10min;
// It rests so many times as long as it has worked.
constexpr int kRestFactor = 30;
constexpr os::Clock::duration kLongestRest = 5min;
constexpr size_t kMostPlacesPerPass = 256;

}  // namespace

Ager::Ager(const LiveConfig& config, std::function<Needs()> needs, std::function<void()> made_room)
    : config_(config),
      needs_(std::move(needs)),
      made_room_(std::move(made_room)),
      thread_([this] { Serve(); }) {}

Ager::~Ager() {
  std::unique_lock lock(mutex_);
  stopping_ = true;
  lock.unlock();
  changed_.notify_all();
  thread_.join();
}

void Ager::Schedule() {
  const os::Clock::time_point soon = os::Clock::now() + kDelay;
  if (!due_) due_ = std::max(soon, rested_);
  if (urgent_) due_ = std::min(*due_, soon);
  changed_.notify_all();
}

void Ager::NoteUse(const Segment& segment, const std::string& job_key,
                   const std::filesystem::path& work_path) {
  const std::shared_ptr<const Config> config = config_.Get();
  const uint32_t uid = segment.owner.uid;
  const std::lock_guard lock(mutex_);
  latest_[uid] = {job_key, os::Clock::now()};
  if (!config->is_private && work_path == config->WorkPathOf(uid)) {
    node_due_ = true;
  } else if (places_.size() < kMostPlacesPerPass) {
    places_[{uid, work_path}] = segment.User();
  }
  Schedule();
}

void Ager::AgeNodeSoon(bool urgent) {
  const std::lock_guard lock(mutex_);
  urgent_ |= urgent;
  node_due_ = true;
  Schedule();
}

bool Ager::TryFinish() {
  const std::lock_guard lock(mutex_);
  if (due_) due_ = os::Clock::now();
  changed_.notify_all();
  return !due_ && !working_;
}

uint32_t Ager::Excess(const aging::JobKey& job) {
  const std::lock_guard lock(mutex_);
  const auto found = excess_.find(job);
  return found == excess_.end() ? 0 : found->second;
}

void Ager::Serve() {
  std::unique_lock lock(mutex_);
  os::Clock::time_point routine = os::Clock::now() + kLongestPause;
  while (!stopping_) {
    const os::Clock::time_point begun = os::Clock::now();
    if (const auto next = std::min(due_.value_or(routine), routine); begun < next) {
      changed_.wait_until(lock, next);
      continue;
    }
    const bool node = std::exchange(node_due_, false) || begun >= routine;
    if (node) routine = begun + kLongestPause;
    const Places places = std::exchange(places_, {});
    due_.reset();
    urgent_ = false;
    working_ = true;
    lock.unlock();
    RunPass(places, node);
    malloc_trim(0);  // The lists of all jobs, and the burst of dumps that came before.
    lock.lock();
    working_ = false;
    const os::Clock::time_point ended = os::Clock::now();
    rested_ = ended + std::min((ended - begun) * kRestFactor, kLongestRest);
    if (due_ && !urgent_) due_ = std::max(*due_, rested_);
  }
}

void Ager::RunPass(const Places& places, bool node) {
  const std::shared_ptr<const Config> config = config_.Get();
  node = node && !config->is_private;
  if (!config->ages) return;
  const Needs needs = needs_();
  aging::Request request{.rules = config->settings.aging,
                         .takes_turns = true,
                         .spared = needs.running,
                         .failure_waits = needs.failure_waits,
                         .helper_program = "/proc/self/exe",
                         .cancelled = [this] { return stopping_.load(); }};
  std::unique_lock lock(mutex_);
  for (const auto& [uid, job] : latest_) {
    if (os::Clock::now() < job.second + kGraceOfLatestJob) request.spared.emplace(uid, job.first);
  }
  lock.unlock();
  // The node's path comes first, since dumps may wait for it and a job's own may hang.
  if (node) {
    request.node_work_path = config->work_path;
    Learn(request, needs, aging::Age(request));
    request.node_work_path.clear();
  }
  for (const auto& [place, owner] : places) request.places.push_back({place.second, owner});
  if (!places.empty()) Learn(request, needs, aging::Age(request));
}

void Ager::Learn(const aging::Request& request, const Needs& needs, const aging::Outcome& outcome) {
  if (stopping_) return;
  for (const std::string& problem : outcome.problems) LogWarning("aging: " + problem);
  uint64_t removed = 0;
  uint64_t stored_jobs = 0;
  uint64_t stored_bytes = 0;
  std::map<uint32_t, uint64_t> spared_bytes;
  std::set<aging::JobKey> spared;
  for (const aging::Job& job : outcome.jobs) {
    if (job.cause != aging::Cause::kKept) {
      ++removed;
      (job.failed ? LogInfo
                  : LogDetail)(fmt::format("aging: removed job {} of uid {} ({}) from {}", job.id,
                                           job.uid, model::SizeText(job.bytes), job.work_path));
    } else if (job.in_node_work_path) {
      ++stored_jobs;
      stored_bytes += job.bytes;
      if (!needs.running.contains({job.uid, job.key})) continue;
      spared_bytes[job.uid] += job.bytes;
      spared.emplace(job.uid, job.key);
    }
  }
  Count(Metric::kAgedJobs, removed);
  if (removed > 0) made_room_();
  if (request.node_work_path.empty()) return;
  Set(Metric::kStoredJobs, stored_jobs);
  Set(Metric::kStoredBytes, stored_bytes);
  const uint64_t limit = request.rules.user.max_bytes;
  const std::lock_guard lock(mutex_);
  excess_.clear();
  for (const aging::JobKey& job : spared) {
    excess_[job] = limit == 0 ? 0 : std::min<uint64_t>(spared_bytes[job.first] / limit, UINT32_MAX);
  }
}

}  // namespace uctrace::daemon
