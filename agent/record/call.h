// One call by the application: noted in the thread's row before, and in its ring after.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstdint>

#include "agent/record/thread.h"
#include "agent/record/windows.h"
#include "recorder/ordering.h"

namespace uctrace::agent {

// Moves an open poll run, and a call that was left by an exception or a jump, to the ring.
void CloseOpenCalls(Thread& thread);
void EndPollRun(Thread& thread);

// Returns the current poll's entry in the run.
abi::Record& CountFruitless(Thread& thread, abi::SiteRow& totals, bool timed);

// Whether a wrapper with this stack address runs inside the thread's current call. Comparing
// addresses, unlike counting depth, recovers from a longjmp out of a call.
[[gnu::always_inline]] inline bool IsNested(const Thread& thread, const void* frame) {
  return reinterpret_cast<uintptr_t>(frame) < thread.frame;
}

[[gnu::always_inline]] inline void NoteWait(abi::ThreadRow& row, uint64_t ticks) {
  if (ticks > row.longest_wait) recorder::Store(row.longest_wait, ticks);
}

// A read of the cycle counter waits for all that comes before it, but not the other way round. As a
// call's first step, it lets the look-ups that follow run beside itself and the library's work.
[[gnu::always_inline]] inline void ReadCyclesEarly(Thread& thread) {
  thread.reusable_time = recorder::ReadCycles();
  KeepInMemory(thread.reusable_time);
}

// Before a call begins.
inline void MakeWayFor(Thread& thread, Op op) {
  const abi::ThreadRow& row = *thread.row;
  const bool ends_polls = row.poll_count != 0 && !InfoOf(op).Has(kTraitPoll);
  if ((row.sequence & abi::kThreadInside) != 0 || ends_polls) CloseOpenCalls(thread);
  if (row.left_time >= thread.windows.due && row.packed_call.call != 0) CloseWindow(thread);
}

// Begin it, fill all of record() but its number and time, Enter, forward the call, Return, then
// Leave. `frame` is an address in the wrapper's stack frame. With `has_cycles`, the thread's clock
// is the cycle counter, and the caller has used ReadCyclesEarly unless the call is a poll.
class PackedCall {
 public:
  // Without Begin, it stands for the thread's current call.
  [[gnu::always_inline]] PackedCall(Thread& thread, abi::SiteRow& totals, const void* frame,
                                    bool has_cycles = false)
      : thread_(thread),
        row_(*thread.row),
        totals_(totals),
        frame_(reinterpret_cast<uintptr_t>(frame)),
        has_cycles_(has_cycles) {}

  [[gnu::always_inline]] abi::RingRecord& Begin() {
    recorder::Add(row_.sequence, abi::kThreadStateStep + abi::kThreadWriting);
    recorder::OrderStores();
    recorder::Add(row_.packed_call.call, 1);
    recorder::Add(totals_.count, 1);
    return row_.packed_call;
  }

  // For a call that is about no communicator.
  [[gnu::always_inline]] void BeginPlain(uint64_t head, uint64_t extra) {
    abi::RingRecord& record = Begin();
    abi::SetHead(record, head);
    record.tag = kNoTag;
    record.comm = kNoComm;
    recorder::Store(record.peer, static_cast<uint32_t>(kNoPeer) & abi::kIdMask);
    abi::SetBytesAndExtra(record, 0, extra);
  }

  [[gnu::always_inline]] Thread& thread() const { return thread_; }
  [[gnu::always_inline]] abi::ThreadRow& row() const { return row_; }
  [[gnu::always_inline]] abi::SiteRow& totals() const { return totals_; }
  [[gnu::always_inline]] abi::RingRecord& record() const { return row_.packed_call; }
  [[gnu::always_inline]] uint64_t end() const { return end_; }
  [[gnu::always_inline]] uint64_t Duration() const { return end_ - record().time; }

  [[gnu::always_inline]] uint64_t Now() const {
    return has_cycles_ ? recorder::ReadCycles() : thread_.Now();
  }

  // For EnterAt.
  [[gnu::always_inline]] uint64_t StartTime() const {
    return has_cycles_ ? thread_.reusable_time : thread_.Now();
  }

  [[gnu::always_inline]] void Enter() { EnterAt(StartTime()); }

  [[gnu::always_inline]] void EnterAt(uint64_t time) {
    if (!has_cycles_) thread_.reusable_time = time;
    MarkInside(time);
    recorder::Add(totals_.outside_ticks, time - row_.left_time);
  }

  // False if an error handler has made calls of its own, which closed this one. Then stop.
  [[gnu::always_inline]] bool IsOpen() const { return VeryLikely(thread_.frame == frame_); }

  [[nodiscard, gnu::always_inline]] bool Return() {
    end_ = Now();
    return IsOpen();
  }

  // `amend` adds the results to the ring's copy of record(), and returns the bytes to count.
  template <std::invocable<abi::RingRecord&> Amend>
  [[gnu::always_inline]] void Leave(Amend amend, uint16_t flags = 0) {
    recorder::Store(row_.left_time, end_);
    uint64_t duration = 0;
    thread_.ring.Write([&](abi::RingRecord & record) __attribute__((always_inline)) {
      abi::CopyWithFlags(record, row_.packed_call, flags);
      const uint64_t bytes = amend(record);
      if (!__builtin_constant_p(bytes) || bytes != 0) recorder::Add(totals_.bytes, bytes);
      if (Likely(end_ <= thread_.quick_until)) {
        duration = Duration();
        return abi::SetShortDuration(record, duration);
      }
      const uint64_t end = recorder::Load(row_.left_time);  // Read again, to save a register.
      const uint64_t was_in_call = std::max(thread_.quick_until, row_.poll_time);
      if (thread_.quick_until != 0 && row_.packed_call.time > was_in_call + row_.longest_outside)
        recorder::Store(row_.longest_outside, row_.packed_call.time - was_in_call);
      thread_.quick_until = end + kLongestQuickCall;
      if (end >= thread_.windows.due) thread_.outside[0] = Thread::kNotReady;
      duration = std::max<int64_t>(static_cast<int64_t>(end - row_.packed_call.time), 0);
      if (duration > kLongestQuickCall) NoteWait(row_, duration);
      record.span |= abi::PackDuration(duration);
    });
    recorder::Add(totals_.ticks, duration);
    MarkOutside();
  }

  [[gnu::always_inline]] void Leave(uint64_t bytes, uint16_t flags = 0) {
    Leave(
        [=](abi::RingRecord & /*record*/) __attribute__((always_inline)) { return bytes; }, flags);
  }

  // With the record's own size.
  [[gnu::always_inline]] void LeaveStarted(bool in_progress) {
    if (in_progress) return Leave(record().size, kFlagInProgress);
    Leave(record().size);
  }

  void LeaveFailed(int32_t status);

  // For the rarer outcomes: `record` is what the ring gets.
  void LeaveAs(const abi::Record& record);
  void LeaveAsUcx(const abi::RingRecord& record);

  // A clock read would double the cost of a poll, so only a sample of those in a run is timed.
  [[gnu::always_inline]] void EnterPoll() {
    timed_ = row_.poll_count == 0 || --thread_.poll_countdown <= 0;
    if (timed_) return MarkInside(thread_.reusable_time = Now());
    record().flags |= kFlagUntimed;
    MarkInside(row_.poll_time);
    thread_.reusable_time = 0;
  }

  // Instead of Return and Leave, for a poll that found nothing. Returns its entry in the run, or
  // null where Return would be false.
  [[gnu::always_inline]] abi::Record* LeaveFruitless() {
    if (!IsOpen()) return nullptr;
    abi::Record& entry = CountFruitless(thread_, totals_, timed_);
    MarkOutside();
    return &entry;
  }

  // Instead of Return, for a poll that found something.
  [[nodiscard, gnu::always_inline]] bool ReturnFromPoll() {
    if (!Return()) return false;
    if (!timed_) {
      recorder::Store(record().time, end_);
      recorder::Store(record().flags, record().flags | kFlagUntimed);
    }
    if (row_.poll_count != 0) EndPollRun(thread_);
    recorder::Add(totals_.outside_ticks, record().time - row_.left_time);
    return true;
  }

  // For a slow path. Passing the original would keep it out of registers.
  [[gnu::always_inline]] PackedCall Copy() const {
    PackedCall copy(thread_, totals_, reinterpret_cast<const void*>(frame_));
    copy.timed_ = timed_;
    copy.end_ = end_;
    return copy;
  }

 private:
  static constexpr uint64_t kLongestQuickCall = 1 << 24;  // Some milliseconds are no wait.

  [[gnu::always_inline]] void MarkInside(uint64_t time) {
    row_.packed_call.time = time;
    thread_.frame = frame_;
    recorder::OrderStores();
    recorder::Add(row_.sequence, abi::kThreadInside - abi::kThreadWriting);
  }

  [[gnu::always_inline]] void MarkOutside() {
    recorder::OrderStores();
    // Also kThreadWriting, which a jump out of a signal handler may have left.
    recorder::ClearBits(row_.sequence, abi::kThreadInside | abi::kThreadWriting);
    thread_.MarkOutside();
  }

  Thread& thread_;
  abi::ThreadRow& row_;
  abi::SiteRow& totals_;
  uintptr_t frame_;
  bool has_cycles_;
  bool timed_ = false;
  uint64_t end_ = 0;
};

// The same for the rarer MPI calls, whose handlers amend a whole record() before Enter.
class Call {
 public:
  Call(Thread& thread, Op op, const void* return_address, const void* frame);

  Thread& thread() const { return packed_.thread(); }
  Site site() const { return site_; }
  abi::Record& record() { return record_; }

  void Enter();
  void EnterPoll();
  bool IsOpen() const { return packed_.IsOpen(); }
  [[nodiscard]] bool Return() { return packed_.Return(); }
  [[nodiscard]] bool ReturnFromPoll();
  void LeaveFruitless() { packed_.LeaveFruitless(); }
  void Leave(int32_t status, uint16_t flags = 0);

 private:
  Site site_;
  PackedCall packed_;
  abi::Record record_;
};

// Closes the thread's call if an exception passes through its wrapper.
class ScopedUnwindGuard {
 public:
  ScopedUnwindGuard() = default;
  [[gnu::always_inline]] ~ScopedUnwindGuard() {
    if (!dismissed_) CloseOwnCalls();
  }
  ScopedUnwindGuard(const ScopedUnwindGuard&) = delete;
  ScopedUnwindGuard& operator=(const ScopedUnwindGuard&) = delete;

  void Dismiss() { dismissed_ = true; }

 private:
  [[gnu::cold]] static void CloseOwnCalls();

  bool dismissed_ = false;
};

}  // namespace uctrace::agent
