#include "agent/record/call.h"

#include <algorithm>

#include "agent/runtime/hooks.h"

namespace uctrace::agent {

namespace {

// The stride grows while timed polls come closer together than this, about 30 microseconds.
constexpr uint64_t kSampleTicks = 1 << 16;
constexpr int32_t kLongestStride = 251;  // A prime, so that a loop over several polls hits each.

constexpr uint32_t kWaryPolls = 1024;

// `passed` is the time since the last timed poll.
void AdjustStride(Thread& thread, bool first, uint64_t passed) {
  // On a crowded machine a few polls take nearly all the time, and a sample would miss them.
  if (passed > 4 * kSampleTicks) thread.wary_polls = kWaryPolls;
  if (first || thread.wary_polls > 0) {
    thread.wary_polls = first ? 0 : thread.wary_polls - 1;
    thread.poll_stride = 1;
  } else if (thread.reuse_above != 0) {
    thread.poll_stride = 1;  // It is traced.
  } else if (passed <= kSampleTicks / 8) {
    // Runs that are soon over would spend much of their time on a slow climb.
    thread.poll_stride = std::min(12 * thread.poll_stride + 1, kLongestStride);
  } else if (passed <= kSampleTicks) {
    thread.poll_stride = std::min(2 * thread.poll_stride + 1, kLongestStride);
  }
  thread.poll_countdown = thread.poll_stride;
}

// The run's entry for the current poll. Those that find no room are counted on the last one.
abi::Record& EntryForPoll(Thread& thread) {
  abi::ThreadRow& row = *thread.row;
  const abi::Record poll = thread.LastCall();
  const uint32_t count = std::min(row.poll_count, abi::kMaxPolls);
  for (abi::Record& entry : std::span(row.polls, count)) {
    if (entry.site == poll.site && entry.mpi.comm == poll.mpi.comm &&
        entry.mpi.peer == poll.mpi.peer && entry.mpi.tag == poll.mpi.tag) {
      return entry;
    }
  }
  if (row.poll_count > abi::kMaxPolls) return row.polls[abi::kMaxPolls - 1];
  const recorder::ScopedChange change(row.poll_sequence);
  ++row.poll_count;
  thread.MarkNotReady();
  if (count == abi::kMaxPolls) return row.polls[abi::kMaxPolls - 1];
  abi::Record& entry = row.polls[count];
  entry = poll;
  if ((poll.flags & kFlagUntimed) != 0) entry.time = thread.Now();
  entry.flags = (poll.flags & ~kFlagUntimed) | kFlagPollRun;
  entry.mpi.extra = 0;
  return entry;
}

}  // namespace

void EndPollRun(Thread& thread) {
  abi::ThreadRow& row = *thread.row;
  const uint32_t count = std::min(row.poll_count, abi::kMaxPolls);
  if (count == 0) return;
  if (row.poll_time > row.polls[0].time) NoteWait(row, row.poll_time - row.polls[0].time);
  const recorder::ScopedChange change(row.poll_sequence);
  for (const abi::Record& poll : std::span(row.polls, count)) thread.Append(poll);
  recorder::Store(row.left_time, std::max(row.left_time, row.poll_time));
  row.poll_count = 0;
  ++row.wait_mark;
  row.untracked_requests = 0;
  thread.poll_stride = 1;
  hooks::OnPollsEnded(&thread);
}

void CloseOpenCalls(Thread& thread) {
  abi::ThreadRow& row = *thread.row;
  EndPollRun(thread);
  if ((row.sequence & abi::kThreadInside) != 0) {
    if (auto* take_back = std::exchange(thread.take_back, nullptr)) take_back(thread);
    const uint64_t now = thread.Now();
    abi::Record left = thread.LastCall();
    left.flags |= kFlagUnfinished;
    if (kOps[left.op].layer == Layer::kMpi) left.mpi.duration = now - left.time;
    thread.Append(left);
    recorder::Store(row.left_time, now);
    recorder::Publish(row.sequence, (row.sequence | (abi::kThreadStateStep - 1)) + 1);
    // The operation may yet go on, and then needs its record.
    abi::SetUcpOp(thread.scope, 0);
  }
  thread.MarkOutside();
}

void ScopedUnwindGuard::CloseOwnCalls() {
  if (current_thread != nullptr) CloseOpenCalls(*current_thread);
}

abi::Record& CountFruitless(Thread& thread, abi::SiteRow& totals, bool timed) {
  abi::ThreadRow& row = *thread.row;
  const uint64_t now = timed ? thread.Now() : 0;
  const bool first = row.poll_count == 0;
  abi::Record& entry = EntryForPoll(thread);
  recorder::Add(entry.mpi.extra, 1);
  recorder::Add(totals.fruitless, 1);
  if (!timed) return entry;
  // The sample stands for the untimed polls before it, but not for more time than has passed.
  const uint64_t passed = now - (first ? row.packed_call.time : row.poll_time);
  const auto polls = static_cast<uint64_t>(thread.poll_stride);
  const uint64_t estimate = std::min((now - row.packed_call.time) * polls, passed);
  recorder::Add(entry.mpi.duration, estimate);
  recorder::Add(totals.ticks, estimate);
  recorder::Add(totals.outside_ticks, now - (first ? row.left_time : row.poll_time) - estimate);
  recorder::Store(row.poll_time, now);
  AdjustStride(thread, first, passed);
  return entry;
}

void PackedCall::LeaveFailed(int32_t status) {
  abi::Record failed = thread_.LastCall();
  failed.status = status;
  LeaveAs(failed);
}

void PackedCall::LeaveAs(const abi::Record& record) {
  Leave([&](abi::RingRecord& left) {
    left = abi::PackMpi(record);
    return record.status == 0 ? left.size & abi::kMostBytes : 0;
  });
}

void PackedCall::LeaveAsUcx(const abi::RingRecord& record) {
  abi::ThreadRow& row = *thread_.row;
  thread_.ring.Append(record);
  NoteWait(row, Duration());
  recorder::Add(totals_.bytes, record.size & abi::kMostBytes);
  recorder::Add(totals_.ticks, Duration());
  recorder::Store(row.left_time, end_);
  MarkOutside();
}

Call::Call(Thread& thread, Op op, const void* return_address, const void* frame)
    : site_(thread.SiteFor(op, return_address)),
      packed_(thread, *site_.row, frame),
      record_{
          0, IdOf(op), 0, 0, site_.id, packed_.Begin().call, 0, {{0, kNoComm, kNoPeer, kNoTag}}} {}

void Call::Enter() {
  record_.time = thread().Now();
  packed_.record() = abi::PackMpi(record_);
  packed_.EnterAt(record_.time);
}

void Call::EnterPoll() {
  packed_.record() = abi::PackMpi(record_);
  packed_.EnterPoll();
}

bool Call::ReturnFromPoll() {
  if (!packed_.ReturnFromPoll()) return false;
  record_ = thread().LastCall();
  return true;
}

void Call::Leave(int32_t status, uint16_t flags) {
  record_.status = status;
  record_.flags |= flags;
  packed_.LeaveAs(record_);
}

}  // namespace uctrace::agent
