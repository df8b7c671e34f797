#include "daemon/gpu/watch.h"

#include <poll.h>
#include <sys/eventfd.h>

#include <set>

#include "daemon/watch/probe.h"
#include "model/gpu_match.h"

namespace uctrace::daemon {
namespace {

using namespace std::chrono_literals;

// Launchers let SIGKILL follow SIGTERM after as little as a second.
constexpr auto kTimeoutAtShutdown = 250ms;
constexpr auto kReapInterval = 10ms;  // For a helper's first second of dying.
constexpr auto kSlowInterval = 1s;
constexpr int kNewsPerTurn = 64;

bool EndedWell(const DumpOrder& order) {
  return order.task.death && order.task.death->exit_code == 0;
}

}  // namespace

void GpuWatch::Stop() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
    last_moment_ = {};
    for (auto& [uid, user] : users_) Release(user);
    if (thread_.joinable()) Wake();
  }
  if (thread_.joinable()) thread_.join();
}

GpuWatch::User& GpuWatch::UserOf(const Segment& segment) {
  return users_.try_emplace(segment.owner.uid, segment).first->second;
}

// Without a thread there is no helper, and dumps go on at once. The next call tries again.
void GpuWatch::Wake() {
  if (!alarm_) alarm_.Reset(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  try {
    if (alarm_ && !thread_.joinable()) thread_ = std::thread([this] { Serve(); });
  } catch (const std::system_error&) {
    return;
  }
  eventfd_write(alarm_.get(), 1);
}

void GpuWatch::Listen(const Segment& segment) {
  const Result<model::Process> outline = ReadOutline(segment.fd.get());
  // Nobody has told this daemon when an older process came to its GPU.
  const bool is_older = outline && (segment.adopted || outline->start_time < started_);
  const std::lock_guard lock(mutex_);
  User& user = UserOf(segment);
  user.processes.emplace(segment.identity, is_older ? outline->start_time : RealTime());
  user.helper.RequestSurvey();  // For which GPUs are idle while this process lives.
  Wake();
}

void GpuWatch::Forget(const Segment& segment) {
  const std::lock_guard lock(mutex_);
  const auto user = users_.find(segment.owner.uid);
  if (stopping_ || user == users_.end()) return;
  if (user->second.processes.erase(segment.identity) > 0) Wake();
}

void GpuWatch::Submit(DumpOrder order) {
  const Segment& segment = *order.segment;
  Result<model::Process> outline = model::Process{};
  if (!order.refusal && ShowsGpu(segment.fd.get())) outline = ReadOutline(segment.fd.get());
  if (!outline) outline = model::Process{};
  const bool uses_gpu = !model::UsedGpus(*outline).empty();
  // A process that ends well is neither asked about nor kept waiting.
  const bool asks = uses_gpu && !EndedWell(order);
  std::optional<model::DurationNs> timeout;
  if (asks) {
    timeout = config::SettingsOf(*outline, config_.Get()->settings.dumps).device_flush_timeout;
  }

  const std::lock_guard lock(mutex_);
  if (!asks && !users_.contains(segment.owner.uid)) return next_(std::move(order));
  User& user = UserOf(segment);
  const auto heeded = user.processes.find(segment.identity);
  const GpuInquiry inquiry(
      *outline, heeded != user.processes.end() ? heeded->second : outline->start_time, timeout);
  user.waiting.push_back({std::move(order), inquiry});
  if (asks) {
    user.helper.RequestSurvey();
    Wake();
  }
  if (!asks || !thread_.joinable()) Release(user);
}

bool GpuWatch::Empty() {
  const std::lock_guard lock(mutex_);
  return std::ranges::all_of(users_, [](const auto& user) { return user.second.waiting.empty(); });
}

void GpuWatch::Hurry() {
  const std::lock_guard lock(mutex_);
  last_moment_ = std::min(last_moment_, os::Clock::now() + kTimeoutAtShutdown);
  if (thread_.joinable()) Wake();
}

os::Clock::time_point GpuWatch::Release(User& user) {
  const os::Clock::time_point now = os::Clock::now();
  os::Clock::time_point next = os::Clock::time_point::max();
  std::set<Segment::Identity> behind;
  for (auto entry = user.waiting.begin(); entry != user.waiting.end();) {
    const os::Clock::time_point deadline =
        thread_.joinable() ? std::min(entry->inquiry.Deadline(user.helper), last_moment_) : now;
    if (deadline > now || behind.contains(entry->order.segment->identity)) {
      if (deadline > now) next = std::min(next, deadline);
      behind.insert(entry++->order.segment->identity);
      continue;
    }
    entry->order.task.gpus = entry->inquiry.Conclude(user.helper);
    next_(std::move(entry->order));
    entry = user.waiting.erase(entry);
  }
  return next;
}

os::Clock::time_point GpuWatch::Tend(User& user) {
  NvmlProcess& helper = user.helper;
  const auto is_wanted = [&] { return !user.processes.empty() || !user.waiting.empty(); };
  helper.TryReap();
  if (is_wanted()) helper.KeepRunning();
  for (int count = 0; count < kNewsPerTurn && helper.TryReceive(); ++count) {
    for (Waiting& entry : user.waiting) entry.inquiry.Update(helper);
  }
  const os::Clock::time_point next = Release(user);
  if (!is_wanted()) helper.Stop();
  if (helper.socket() >= 0) return next;
  const os::Clock::time_point now = os::Clock::now();
  const bool just_stopped = now < helper.silent_since().value_or(now) + kSlowInterval;
  return std::min(next, now + (just_stopped ? kReapInterval : kSlowInterval));
}

void GpuWatch::Serve() {
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    os::Clock::time_point next = os::Clock::now() + 1h;
    std::vector<pollfd> sources = {{alarm_.get(), POLLIN}};
    for (auto& [uid, user] : users_) {
      next = std::min(next, Tend(user));
      sources.push_back({user.helper.socket(), POLLIN});
    }
    // A helper that cannot be killed keeps its user's place, so that none joins it.
    std::erase_if(users_, [](const auto& entry) {
      const User& user = entry.second;
      return user.processes.empty() && user.waiting.empty() && user.helper.gone();
    });
    lock.unlock();
    const auto wait = std::chrono::ceil<std::chrono::milliseconds>(next - os::Clock::now());
    poll(sources.data(), sources.size(), std::max<int>(wait.count(), 0));
    eventfd_t ignored = 0;
    eventfd_read(alarm_.get(), &ignored);
    lock.lock();
  }
}

}  // namespace uctrace::daemon
