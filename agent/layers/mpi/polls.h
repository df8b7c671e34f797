// The quick way for a poll that is known: see known_poll.h.
#pragma once

#include "agent/layers/mpi/waits.h"

namespace uctrace::agent::mpi {

constexpr bool IsRepeatable(Op op) {
  return op == Op::MPI_Test || op == Op::MPI_Testall || op == Op::MPI_Testany ||
         op == Op::MPI_Testsome || op == Op::MPI_Iprobe || op == Op::MPI_Improbe;
}

// A known test has not noted its requests. If the thread is in one, this makes up for that.
void RecallAwaited(Thread& thread);

[[gnu::always_inline]] inline bool IsFrom(const KnownPoll& known, const Invocation& invocation) {
  using enum Parameter;
  return Likely(known.return_address == invocation.return_address) &&
         Likely(known.next == invocation.next) &&
         (!invocation.Has(count) || Likely(known.count == invocation.Int(count))) &&
         (!invocation.Has(source) || (Likely(known.comm == invocation[comm]) &&
                                      Likely(known.source == invocation.Int(source)) &&
                                      Likely(known.tag == invocation.Int(tag))));
}

// For a poll that IsFrom the known one.
[[gnu::always_inline]] inline bool HasSameRequests(const KnownPoll& known,
                                                   const Invocation& invocation) {
  if (!invocation.Has(Parameter::requests)) return true;
  const Word handles_at = invocation[Parameter::requests];
  if (!Likely(handles_at != 0) ||
      !Likely(known.serial == newest_serial.load(std::memory_order_relaxed))) {
    return false;
  }
  const auto same = [&]<typename Handle>(const Handle* given) __attribute__((always_inline)) {
    const auto* kept = reinterpret_cast<const Handle*>(known.handles);
    if (!Likely(given[0] == kept[0])) return false;
    for (int32_t i = 1; invocation.Has(Parameter::count) && i < known.count; ++i) {
      if (!Likely(given[i] == kept[i])) return false;
    }
    return true;
  };
  return library.HasWideHandles() ? same(PointerOf<const Word>(handles_at))
                                  : same(PointerOf<const uint32_t>(handles_at));
}

// For a loop that tests its requests one by one. False unless the run has marked this one already.
[[gnu::always_inline]] inline bool TryTurnToRequest(KnownPoll& known,
                                                    const Invocation& invocation) {
  const Word handle_at = invocation[Parameter::requests];
  if (handle_at == 0 || known.count != 1) return false;
  const Word handle = library.HandleAt(handle_at);
  const uint64_t serial = newest_serial.load(std::memory_order_relaxed);
  const bool idle = handle == library.request_null;
  if (!idle) {
    const Request* request = FindRequest(*known.thread, handle);
    const uint64_t waiter = uint64_t{known.thread->slot} << 32 | known.row->wait_mark;
    if (!Likely(request != nullptr && request->row.waiter == waiter)) return false;
  }
  known.handles[0] = handle;
  known.serial = serial;
  known.idle = idle;
  return true;
}

[[gnu::always_inline]] inline bool IsOutsideCalls(const abi::ThreadRow& row) {
  return Likely(row.sequence % abi::kThreadStateStep == 0);
}

// Has the thread's row describe this poll. False if the thread is inside a call.
[[gnu::always_inline]] inline bool TryTurnTo(KnownPoll& known) {
  abi::ThreadRow& row = *known.row;
  if (row.sequence == known.sequence) [[likely]]
    return true;
  if (!IsOutsideCalls(row)) return false;
  const uint32_t number = row.packed_call.call + 1;
  known.sequence = row.sequence + abi::kThreadStateStep;
  recorder::Store(row.sequence, known.sequence | abi::kThreadWriting);
  recorder::OrderStores();
  row.packed_call = known.call;
  row.packed_call.time = row.poll_time;
  row.packed_call.call = number;
  last_poll = &known;
  return true;
}

// False if the poll is to be timed, or made inside a call. Else RepeatPoll must follow.
[[gnu::always_inline]] inline bool TryBegin(KnownPoll& known) {
  return Likely(--known.thread->poll_countdown > 0) && TryTurnTo(known);
}

// `finish` ends a poll that has found something or failed.
template <typename Finish>
[[gnu::always_inline]] inline int RepeatPoll(const KnownPoll& known, const Invocation& invocation,
                                             Finish finish) {
  StatusBuffer own;
  UseStatuses(StateOf(*known.thread), invocation, GivenCount(invocation), own);
  recorder::Add(known.totals->count, 1);
  const auto frame = reinterpret_cast<uintptr_t>(invocation.arguments);
  known.thread->frame = frame;
  recorder::Publish(known.row->sequence, known.sequence | abi::kThreadInside);
  ScopedUnwindGuard guard;
  const int result = invocation.Forward();
  guard.Dismiss();
  Thread& thread = *known.thread;
  if (!Likely(result == 0) || !Likely(thread.frame == frame) ||
      !(Likely(FoundNothing(invocation)) || (invocation.Has(Parameter::requests) && known.idle))) {
    return finish(known, invocation.arguments, result);
  }
  thread.frame = Thread::kNotReady;
  thread.reusable_time = 0;
  recorder::Add(known.entry->mpi.extra, 1);
  recorder::Add(known.totals->fruitless, 1);
  recorder::Publish(known.row->sequence, known.sequence);
  return 0;
}

// The known poll that this one IsFrom, which is expected after the last one from now on. Null if
// there is none, or the thread is inside a call.
[[gnu::always_inline]] inline KnownPoll* FindKnown(const Invocation& invocation) {
  KnownPoll& last = *last_poll;
  if (&last == &no_poll || !IsOutsideCalls(*last.row)) return nullptr;
  if (IsFrom(*last.successor, invocation)) return last.successor;
  const uint32_t count = std::min(last.row->poll_count, abi::kMaxPolls);
  for (KnownPoll& known : std::span(StateOf(*last.thread).known_polls.data(), count)) {
    if (IsFrom(known, invocation)) return last.successor = &known;
  }
  return nullptr;
}

// For RepeatPoll.
int FinishRepeatedPoll(const KnownPoll& known, const Invocation& invocation, int result);

}  // namespace uctrace::agent::mpi
