#include "daemon/dump/dump_queue.h"

#include <algorithm>

namespace uctrace::daemon {
namespace {

// Enough to overlap the waits for the disk. Each holds a snapshot and debug information.
constexpr size_t kUsualWorkers = 3;
// A user can make their own workers hang, so one who has none gets one beyond the usual.
constexpr size_t kMostWorkers = 32;

}  // namespace

DumpQueue::~DumpQueue() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void DumpQueue::Submit(DumpOrder order) {
  const std::lock_guard lock(mutex_);
  waiting_.push_back(std::move(order));
  WakeOrHire();
}

bool DumpQueue::Empty() {
  const std::lock_guard lock(mutex_);
  return waiting_.empty() && busy_.empty();
}

std::list<DumpOrder>::iterator DumpQueue::Next() {
  const auto unserved = std::ranges::find_if(waiting_, [&](const DumpOrder& order) {
    return std::ranges::none_of(
        busy_, [&](const auto& entry) { return entry.second == order.segment->owner.uid; });
  });
  if (unserved != waiting_.end() || busy_.size() >= kUsualWorkers) return unserved;
  return std::ranges::find_if(
      waiting_, [&](const DumpOrder& order) { return !busy_.contains(order.segment->identity); });
}

void DumpQueue::WakeOrHire() {
  if (Next() == waiting_.end()) return;
  if (threads_.size() == busy_.size() && threads_.size() < kMostWorkers && !stopping_) {
    try {
      threads_.emplace_back([this] { Serve(); });
    } catch (const std::system_error&) {
      if (threads_.empty()) throw;
    }
  }
  changed_.notify_one();
}

std::optional<DumpOrder> DumpQueue::Take(bool wait) {
  std::unique_lock lock(mutex_);
  for (;;) {
    if (const auto next = Next(); next != waiting_.end()) {
      DumpOrder order = std::move(*next);
      waiting_.erase(next);
      busy_[order.segment->identity] = order.segment->owner.uid;
      WakeOrHire();
      return order;
    }
    if (!wait || stopping_) return std::nullopt;
    changed_.wait(lock);
  }
}

void DumpQueue::Serve() {
  // A worker stays for as long as there is work, so that a job's debug information is read once.
  while (std::optional<DumpOrder> order = Take(/*wait=*/true)) {
    WorkerProcess worker;
    for (; order; order = Take(/*wait=*/false)) {
      order->done(writer_.Write(*order, worker));
      const std::lock_guard lock(mutex_);
      busy_.erase(order->segment->identity);
    }
  }
}

}  // namespace uctrace::daemon
