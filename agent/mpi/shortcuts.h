// The MPI layer's part in a shortcut: see agent/core/shortcut.h.
#pragma once

#include <array>
#include <optional>

#include "agent/core/shortcut.h"
#include "agent/mpi/channels.h"
#include "agent/mpi/invocation.h"

namespace uctrace::agent::mpi {

// A larger message takes long enough to be worth timing.
inline constexpr uint64_t kMostShortcutBytes = 256;

constexpr bool HasShortcuts(Op op) { return op == Op::MPI_Send || op == Op::MPI_Recv; }

// Whether the call that has just been recorded went the way of a shortcut. In MPICH none does,
// because it gives UCP a callback with every message.
[[gnu::always_inline]] inline bool WentQuickly(const Thread& thread, const Invocation& invocation) {
  const auto was = [&](uint32_t back, Op op) {
    const abi::Record& record = thread.ring.Recent(back);
    return record.op == IdOf(op) && record.flags == kFlagTimeReused && record.call == thread.calls;
  };
  return HasShortcuts(invocation.op) && library.is_open_mpi &&
         thread.ring.Recent(0).bytes <= kMostShortcutBytes &&
         (invocation.Has(Parameter::dest)
              ? was(1, Op::ucp_tag_send_nbx) && was(2, Op::uct_ep_am_short)
              : was(1, Op::ucp_tag_recv_nbx));
}

[[gnu::always_inline]] inline Shortcut::Key KeyOf(const Invocation& invocation) {
  const Word* words = invocation.arguments;
  return {
      invocation.return_address, invocation.next, words[1], words[2], words[3], words[4], words[5]};
}

// Of an `int`, only the low half is defined.
[[gnu::always_inline]] inline bool Fits(const Shortcut& known, const Shortcut::Key& key) {
  const Shortcut::Key& own = known.key;
  return Likely(own.return_address == key.return_address) && Likely(own.next == key.next) &&
         Likely(IntOf(own.count) == IntOf(key.count)) && Likely(own.datatype == key.datatype) &&
         Likely(IntOf(own.peer) == IntOf(key.peer)) && Likely(IntOf(own.tag) == IntOf(key.tag)) &&
         Likely(own.comm == key.comm) &&
         Likely(known.epoch == handle_epoch.load(std::memory_order_relaxed));
}

// Neither inside a call nor in a run of polls.
[[gnu::always_inline]] inline bool IsIdle(const abi::ThreadRow& row) {
  return Likely((row.sequence % abi::kThreadStateStep | row.poll_count) == 0);
}

// Null if there is none. The one that it finds is expected to follow the last one from now on.
Shortcut* FindShortcut(Thread& thread, const Shortcut::Key& key);

// After a call that WentQuickly.
void LearnShortcut(Thread& thread, Site& site, const Shortcut::Key& key);

// What a call on a shortcut keeps on its stack. Thread::frame points here.
struct ShortcutFrame {
  Word buffer;
  Word status_at;
  StatusBuffer status;
};

// The arguments of the thread's current call, if it has left a shortcut.
std::optional<std::array<Word, 7>> ShortcutArguments(const Thread& thread);

// Ends a call that has left its shortcut, or is one of the sample whose return is timed.
int FinishOrdinarily(const ShortcutFrame& frame, int result);

template <Op kOp>
[[gnu::always_inline]] inline void EnterShortcut(Thread& thread, Shortcut& taken,
                                                 const ShortcutFrame& frame) {
  constexpr bool kSends = kOp == Op::MPI_Send;
  const abi::FoldedRecord& known = taken.record;
  abi::ThreadRow& row = *shortcut.row;
  const uint32_t number = ++thread.calls;
  recorder::Store(row.sequence, number * abi::kThreadStateStep | abi::kThreadWriting);
  recorder::OrderStores();
  row.call.op = IdOf(kOp);
  row.call.flags = 0;
  row.call.site = known.site;
  row.call.call = number;
  row.call.bytes = known.bytes;
  row.call.mpi = {0, known.comm, known.peer, known.tag};
  recorder::Add(taken.site_row->count, 1);
  if constexpr (kSends) {
    CountRepeatedSend(*taken.channel, known.bytes, known.site);
    recorder::Store(row.send_progress, SendProgress::kUnknown);
  } else {
    recorder::Add(taken.channel->posted, 1);
  }
  thread.frame = reinterpret_cast<uintptr_t>(&frame);
  shortcut.taken = &taken;
  shortcut.expected = taken.successor;
  shortcut.stage = kSends ? Stage::kInMpiSend : Stage::kInMpiReceive;
  row.call.time = recorder::ReadTicks(abi::Clock::kCycles);
  recorder::Publish(row.sequence, number * abi::kThreadStateStep | abi::kThreadInside);
}

// False if the call is to be finished ordinarily.
template <Op kOp>
[[gnu::always_inline]] inline bool TryFinishShortcut(const ShortcutFrame& frame) {
  constexpr bool kSends = kOp == Op::MPI_Send;
  if (shortcut.stage != Stage::kUcpDone) [[unlikely]]
    return false;
  Shortcut& taken = *shortcut.taken;
  const uint64_t bytes =
      kSends ? taken.record.bytes : Library::OpenMpiStatusAt(frame.status_at).bytes;
  if ((!kSends && !Likely(bytes <= kMostShortcutBytes)) || !Likely(--taken.untimed >= 0))
    return false;
  shortcut.stage = Stage::kOff;
  Thread& thread = *shortcut.thread;
  abi::ThreadRow& row = *shortcut.row;
  const uint64_t time = row.call.time;
  const uint32_t number = thread.calls;
  const uint32_t ucp = ++thread.ucp_calls;
  thread.ring.AppendFolded(kSends ? 3 : 2, [&](abi::FoldedRecord& record) {
    record = taken.record;
    record.time = time;
    record.call = number;
    record.ucp = ucp;
    if constexpr (!kSends) record.bytes = static_cast<uint32_t>(bytes);
  });
  if constexpr (!kSends) {
    abi::ChannelRow& channel = *taken.channel;
    recorder::Add(channel.received, 1);
    recorder::Add(channel.received_bytes, bytes);
  }
  abi::SiteRow& inner = *taken.ucp_totals;
  recorder::Add(inner.count, 1);
  recorder::Add(inner.bytes, bytes);
  abi::SiteRow& totals = *taken.site_row;
  recorder::Add(totals.bytes, bytes);
  recorder::Add(totals.ticks, taken.estimate);
  recorder::Store(row.left_time, time);
  recorder::Publish(row.sequence, number * abi::kThreadStateStep);
  thread.frame = 0;
  return true;
}

// `status` is MPI_Recv's last argument.
template <Op kOp>
[[gnu::always_inline]] inline int TakeShortcut(Shortcut& taken, Word buffer, Word status) {
  ShortcutFrame frame;
  frame.buffer = buffer;
  if constexpr (kOp == Op::MPI_Recv) {
    // Open MPI's MPI_STATUS_IGNORE is null.
    frame.status_at = status != 0 ? status : reinterpret_cast<Word>(&frame.status);
  }
  EnterShortcut<kOp>(*shortcut.thread, taken, frame);
  ScopedUnwindGuard guard;
  const Shortcut::Key& key = taken.key;
  int result = 0;
  if constexpr (kOp == Op::MPI_Send) {
    result = reinterpret_cast<int (*)(Word, Word, Word, Word, Word, Word)>(key.next)(
        buffer, key.count, key.datatype, key.peer, key.tag, key.comm);
  } else {
    result = reinterpret_cast<int (*)(Word, Word, Word, Word, Word, Word, Word)>(key.next)(
        buffer, key.count, key.datatype, key.peer, key.tag, key.comm, frame.status_at);
  }
  guard.Dismiss();
  return Likely(result == 0) && TryFinishShortcut<kOp>(frame) ? 0 : FinishOrdinarily(frame, result);
}

// The shortcut that followed the last one before, if these arguments fit it.
[[gnu::always_inline]] inline Shortcut* ExpectedShortcut(const Shortcut::Key& key) {
  Shortcut* expected = shortcut.expected;
  return Fits(*expected, key) && IsIdle(*shortcut.row) ? expected : nullptr;
}

}  // namespace uctrace::agent::mpi
