#include "daemon/verdicts/errands.h"

#include <algorithm>
#include <system_error>

namespace uctrace::daemon {
namespace {

constexpr size_t kMostErrandThreads = 16;

}  // namespace

Errands::~Errands() {
  std::unique_lock lock(mutex_);
  stopping_ = true;
  changed_.notify_all();
  lock.unlock();
  for (std::thread& thread : threads_) thread.join();
}

bool Errands::TrySubmit(int64_t lane, std::function<void()> errand) {
  const std::lock_guard lock(mutex_);
  waiting_.push_back({lane, std::move(errand)});
  std::set<int64_t> lanes = busy_;
  for (const Errand& one : waiting_) lanes.insert(one.lane);
  try {
    if (!stopping_ && threads_.size() < std::min(lanes.size(), kMostErrandThreads)) {
      threads_.emplace_back([this] { Serve(); });
    }
  } catch (const std::system_error&) {
    if (threads_.empty()) waiting_.pop_back();
  }
  changed_.notify_all();
  return !threads_.empty();
}

bool Errands::Empty() {
  const std::lock_guard lock(mutex_);
  return waiting_.empty() && busy_.empty();
}

void Errands::Serve() {
  std::unique_lock lock(mutex_);
  while (!stopping_ || !waiting_.empty()) {
    const auto next = std::ranges::find_if(
        waiting_, [&](const Errand& one) { return !busy_.contains(one.lane); });
    if (next == waiting_.end()) {
      changed_.wait(lock);
      continue;
    }
    const Errand errand = std::move(*next);
    waiting_.erase(next);
    busy_.insert(errand.lane);
    lock.unlock();
    errand.work();
    lock.lock();
    busy_.erase(errand.lane);
    changed_.notify_all();
  }
}

}  // namespace uctrace::daemon
