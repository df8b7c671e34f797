#include "agent/core/call.h"

#include <algorithm>

namespace uctrace::agent {

constinit KnownPoll no_poll;
[[gnu::tls_model("initial-exec")]] constinit thread_local KnownPoll* last_poll = &no_poll;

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

void EndPollRun(Thread& thread) {
  abi::ThreadRow& row = *thread.row;
  const uint32_t count = std::min(row.poll_count, abi::kMaxPolls);
  if (count == 0) return;
  if (row.poll_time > row.polls[0].time) NoteWait(row, row.poll_time - row.polls[0].time);
  const recorder::ScopedChange change(row.poll_sequence);
  for (uint32_t i = 0; i < count; ++i) {
    thread.ring.Append(row.polls[i]);
    thread.known_polls[i].return_address = nullptr;
  }
  row.poll_count = 0;
  last_poll = &no_poll;
  thread.poll_stride = 1;
}

// The run's entry for the current poll. Those that find no room are counted on the last one.
abi::Record& EntryForPoll(Thread& thread) {
  abi::ThreadRow& row = *thread.row;
  const abi::Record& poll = row.call;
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
  if (count == abi::kMaxPolls) return row.polls[abi::kMaxPolls - 1];
  abi::Record& entry = row.polls[count];
  entry = poll;
  if ((poll.flags & kFlagUntimed) != 0) entry.time = thread.Now();
  entry.flags = (poll.flags & ~kFlagUntimed) | kFlagPollRun;
  entry.mpi.extra = 0;
  return entry;
}

}  // namespace

void SettleThread(Thread& thread) {
  LeaveAnyShortcut();
  abi::ThreadRow& row = *thread.row;
  EndPollRun(thread);
  if ((row.sequence & abi::kThreadInside) != 0) {
    if (auto* take_back = std::exchange(thread.take_back, nullptr)) take_back(thread);
    const uint64_t now = thread.Now();
    abi::Record left = row.call;
    left.flags |= kFlagUnfinished;
    if (kOps[left.op].layer == Layer::kMpi) left.mpi.duration = now - left.time;
    thread.ring.Append(left);
    recorder::Store(row.left_time, now);
    recorder::Publish(row.sequence, ++thread.calls * abi::kThreadStateStep);
    thread.scope = {};
  }
  thread.frame = 0;
  thread.reusable_time = 0;
}

abi::Record* Call::LeaveFruitless() {
  if (thread_.calls != number_) return nullptr;
  const uint64_t now = timed_ ? thread_.Now() : 0;
  const bool first = row_.poll_count == 0;
  abi::Record& entry = EntryForPoll(thread_);
  recorder::Add(entry.mpi.extra, 1);
  recorder::Add(site_.row->fruitless, 1);
  if (timed_) {
    // The sample stands for the untimed polls before it, but not for more time than has passed.
    const uint64_t passed = now - (first ? row_.call.time : row_.poll_time);
    const auto polls = static_cast<uint64_t>(thread_.poll_stride);
    const uint64_t estimate = std::min((now - row_.call.time) * polls, passed);
    recorder::Add(entry.mpi.duration, estimate);
    recorder::Add(site_.row->ticks, estimate);
    recorder::Store(row_.poll_time, now);
    AdjustStride(thread_, first, passed);
  }
  MarkOutside();
  return &entry;
}

bool Call::ReturnFromPoll() {
  if (!Return()) return false;
  if (!timed_) {
    recorder::Store(row_.call.time, end_);
    recorder::Store(row_.call.flags, row_.call.flags | kFlagUntimed);
  }
  EndPollRun(thread_);
  return true;
}

}  // namespace uctrace::agent
