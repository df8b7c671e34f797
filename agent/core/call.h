// One call by the application: noted in the thread's row before, and in its ring after.
#pragma once

#include <cstdint>

#include "agent/core/thread.h"
#include "recorder/ordering.h"

namespace uctrace::agent {

// Moves an open poll run, and a call that was left by an exception or a jump, to the ring.
void SettleThread(Thread& thread);

// Whether a wrapper with this stack address runs inside the thread's current call. Comparing
// addresses, unlike counting depth, recovers from a longjmp out of a call.
[[gnu::always_inline]] inline bool IsNested(const Thread& thread, const void* frame) {
  return reinterpret_cast<uintptr_t>(frame) < thread.frame;
}

[[gnu::always_inline]] inline void NoteWait(abi::ThreadRow& row, uint64_t ticks) {
  if (ticks > row.longest_wait) [[unlikely]]
    recorder::Store(row.longest_wait, ticks);
}

// Construct it, fill in record(), Enter, forward the call, Return, then Leave.
class Call {
 public:
  [[gnu::always_inline]] Call(Thread& thread, Op op, const void* return_address)
      : thread_(thread), row_(*thread.row), site_(thread.SiteFor(op, return_address)) {
    const bool ends_polls = row_.poll_count != 0 && !InfoOf(op).Has(kTraitPoll);
    if ((row_.sequence & abi::kThreadInside) != 0 || ends_polls) [[unlikely]]
      SettleThread(thread);
    number_ = ++thread.calls;
    recorder::Store(row_.sequence, number_ * abi::kThreadStateStep | abi::kThreadWriting);
    recorder::OrderStores();
    abi::Record& call = row_.call;
    call.op = IdOf(op);
    call.flags = 0;
    call.site = site_.id;
    call.call = number_;
    call.bytes = 0;
    call.mpi = {0, kNoComm, kNoPeer, kNoTag};
    recorder::Add(site_.row->count, 1);
  }

  // For the current call, if it was entered on a shortcut or as a repeated poll.
  Call(Thread& thread, Site& site)
      : thread_(thread), row_(*thread.row), site_(site), number_(thread.calls), timed_(false) {}

  Thread& thread() const { return thread_; }
  Site& site() const { return site_; }
  abi::Record& record() const { return row_.call; }
  uint64_t end() const { return end_; }

  // `frame` is an address in the wrapper's stack frame.
  [[gnu::always_inline]] void Enter(const void* frame) { EnterAt(frame, thread_.Now()); }

  [[gnu::always_inline]] void EnterAt(const void* frame, uint64_t time) {
    row_.call.time = time;
    thread_.reusable_time = time;
    thread_.frame = reinterpret_cast<uintptr_t>(frame);
    recorder::Publish(row_.sequence, number_ * abi::kThreadStateStep | abi::kThreadInside);
  }

  // False if an error handler has made calls of its own, which settled this one. Then stop.
  [[nodiscard, gnu::always_inline]] bool Return() {
    end_ = thread_.Now();
    return thread_.calls == number_;
  }

  // `amend` adds the results to the ring's copy of record().
  template <typename Amend>
  [[gnu::always_inline]] void Leave(int32_t status, Amend amend) {
    abi::Record& record = thread_.ring.Begin();
    record = row_.call;
    record.status = status;
    record.flags = row_.call.flags;  // Reading these back from the wide copy would stall.
    record.bytes = row_.call.bytes;
    amend(record);
    const uint64_t bytes = record.bytes;
    thread_.ring.Commit();
    abi::SiteRow& totals = *site_.row;
    recorder::Add(totals.ticks, Duration());
    NoteWait(row_, Duration());
    if (bytes != kUnknownBytes) recorder::Add(totals.bytes, bytes);
    recorder::Store(row_.left_time, end_);
    MarkOutside();
  }

  [[gnu::always_inline]] uint64_t Duration() const { return end_ - row_.call.time; }

  // A clock read would double the cost of a poll, so only a sample of those in a run is timed.
  [[gnu::always_inline]] void EnterPoll(const void* frame) {
    timed_ = row_.poll_count == 0 || --thread_.poll_countdown <= 0;
    if (timed_) return Enter(frame);
    row_.call.flags |= kFlagUntimed;
    EnterAt(frame, row_.poll_time);
    thread_.reusable_time = 0;
  }

  // Instead of Return and Leave, for a poll that found nothing. Returns its entry in the run, or
  // null where Return would be false.
  abi::Record* LeaveFruitless();

  // Instead of Return, for a poll that found something.
  [[nodiscard]] bool ReturnFromPoll();

 private:
  [[gnu::always_inline]] void MarkOutside() {
    recorder::Publish(row_.sequence, number_ * abi::kThreadStateStep);
    thread_.frame = 0;
    thread_.reusable_time = 0;
  }

  Thread& thread_;
  abi::ThreadRow& row_;
  Site& site_;
  uint32_t number_ = 0;
  bool timed_ = true;
  uint64_t end_ = 0;
};

// Settles the thread's call if an exception passes through its wrapper.
class ScopedUnwindGuard {
 public:
  ScopedUnwindGuard() = default;
  [[gnu::always_inline]] ~ScopedUnwindGuard() {
    if (!dismissed_ && current_thread != nullptr) SettleThread(*current_thread);
  }
  ScopedUnwindGuard(const ScopedUnwindGuard&) = delete;
  ScopedUnwindGuard& operator=(const ScopedUnwindGuard&) = delete;

  void Dismiss() { dismissed_ = true; }

 private:
  bool dismissed_ = false;
};

}  // namespace uctrace::agent
