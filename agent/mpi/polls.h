// Waits and polls, and the quick way for a poll that is known: see agent/core/known_poll.h.
#pragma once

#include <algorithm>

#include "agent/mpi/channels.h"
#include "agent/mpi/handlers.h"
#include "agent/mpi/requests.h"

namespace uctrace::agent::mpi {

constexpr bool IsRepeatable(Op op) {
  return op == Op::MPI_Test || op == Op::MPI_Testall || op == Op::MPI_Testany ||
         op == Op::MPI_Testsome || op == Op::MPI_Iprobe || op == Op::MPI_Improbe;
}

// After the call has returned. Each leaves it.
void FinishWait(Call& call, const Invocation& invocation, const Awaited& awaited, Word status_at,
                int result);
void FinishProbe(Call& call, const Invocation& invocation, Word status_at, int result);

[[gnu::always_inline]] inline size_t GivenCount(const Invocation& invocation) {
  return invocation.Has(Parameter::count) ? std::max(invocation.Int(Parameter::count), 0) : 1;
}

inline size_t CountOf(const Invocation& invocation) {
  return invocation[Parameter::requests] == 0 ? 0 : GivenCount(invocation);
}

[[gnu::always_inline]] inline bool FoundNothing(const Invocation& invocation) {
  using enum Parameter;
  if (invocation.Has(outcount)) return *PointerOf<int>(invocation[outcount]) <= 0;
  return *PointerOf<int>(invocation[flag]) == 0;
}

// Where a wait's statuses will be, or 0 if there is no memory for the agent's own.
[[gnu::always_inline]] inline Word UseStatuses(ThreadState& state, const Invocation& invocation,
                                               size_t number) {
  using enum Parameter;
  Word& given = invocation[invocation.Has(status) ? status : statuses];
  if (given != library.status_ignore) return given;
  const size_t needed = invocation.Has(status) ? 1 : std::max<size_t>(number, 1);
  StatusBuffer* own = state.status_scratch.TryGet(needed);
  return own == nullptr ? 0 : given = reinterpret_cast<Word>(own);
}

// For Awaited::statuses, after UseStatuses.
[[gnu::always_inline]] inline Word StatusesInOrder(const Invocation& invocation) {
  using enum Parameter;
  if (!invocation.Has(statuses) || invocation.Has(indices)) return 0;
  return invocation[statuses] == library.status_ignore ? 0 : invocation[statuses];
}

// Ends a poll that has found nothing, and makes it known. `active` says whether a test was given
// any request that could have ended.
void LeaveKnown(Call& call, const Invocation& invocation, bool active);

// A test that passed HasSameRequests has not looked up its requests. If the thread is in one, this
// makes up for that.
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

// For a poll that IsFrom the known one. A test of the very same requests need not look them up.
[[gnu::always_inline]] inline bool HasSameRequests(const KnownPoll& known,
                                                   const Invocation& invocation) {
  if (!invocation.Has(Parameter::requests)) return true;
  const Word handles_at = invocation[Parameter::requests];
  if (!Likely(handles_at == known.handles_at)) return false;
  if (!invocation.Has(Parameter::count)) {
    const Request& request = *known.request;
    const Word handle = Likely(library.is_open_mpi) ? *PointerOf<Word>(handles_at)
                                                    : *PointerOf<uint32_t>(handles_at);
    return Likely(request.handle == handle) && Likely(request.waiter == known.waiter) &&
           Likely(!request.claimed);
  }
  const auto same = [&](const auto* given) __attribute__((always_inline)) {
    if (!Likely(given[0] == known.handles[0])) return false;
    for (int32_t i = 1; i < known.count; ++i) {
      if (!Likely(given[i] == known.handles[i])) return false;
    }
    return true;
  };
  return Likely(library.is_open_mpi) ? same(PointerOf<Word>(handles_at))
                                     : same(PointerOf<uint32_t>(handles_at));
}

// For other tests. False unless this run of polls has marked each of the requests, and there is
// one. What it has claimed by then, the ordinary way lets go of.
[[gnu::always_inline]] inline bool TryClaimAgain(Thread& thread, const Invocation& invocation) {
  const Word handles_at = invocation[Parameter::requests];
  const size_t number = GivenCount(invocation);
  Request** claims = thread.mpi->awaited_scratch.TryGet(number);
  if (!Likely(handles_at != 0) || !Likely(claims != nullptr)) return false;
  Awaited& awaited = thread.mpi->awaited;
  awaited.requests = claims;
  const uint64_t waiter = WaiterOf(thread);
  bool any = false;
  for (size_t i = 0; i < number; ++i) {
    const Word handle = library.HandleAt(handles_at, i);
    Request* request = claims[i];
    if (!Likely(request != nullptr && request->handle == handle && request->waiter == waiter)) {
      request = claims[i] = handle == library.request_null ? nullptr : FindRequest(handle);
      if (handle == library.request_null) continue;
    }
    if (!Likely(request != nullptr && request->waiter == waiter && !request->claimed)) {
      awaited.count = i;
      return false;
    }
    any = request->claimed = true;
  }
  awaited.count = number;
  return any;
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
  const uint32_t number = ++known.thread->calls;
  known.sequence = number * abi::kThreadStateStep;
  recorder::Store(row.sequence, known.sequence | abi::kThreadWriting);
  recorder::OrderStores();
  row.call = known.call;
  row.call.time = row.poll_time;
  row.call.call = number;
  last_poll = &known;
  return true;
}

// False if the poll is to be timed, or made inside a call. Else RepeatPoll must follow.
[[gnu::always_inline]] inline bool TryBegin(KnownPoll& known) {
  return Likely(--known.thread->poll_countdown > 0) && TryTurnTo(known);
}

// `finish` ends a poll that has found something or failed. `kClaims` is for after TryClaimAgain.
template <bool kClaims, typename Finish>
[[gnu::always_inline]] inline int RepeatPoll(const KnownPoll& known, const Invocation& invocation,
                                             Finish finish) {
  using enum Parameter;
  StatusBuffer own;
  if (invocation.Has(status)) {
    invocation.UseStatus(own);
  } else {
    UseStatuses(*known.thread->mpi, invocation, GivenCount(invocation));
  }
  if (invocation.Has(requests) && kClaims) {
    known.thread->mpi->awaited.statuses = StatusesInOrder(invocation);
  }
  // One claim costs so little that MPI_Test has its quick way with any number of threads.
  const bool claims_one = !kClaims && invocation.Has(requests) && !invocation.Has(count);
  if (claims_one) known.request->claimed = true;
  recorder::Add(known.totals->count, 1);
  const auto frame = reinterpret_cast<uintptr_t>(invocation.arguments);
  known.thread->frame = frame;
  recorder::Publish(known.row->sequence, known.sequence | abi::kThreadInside);
  ScopedUnwindGuard guard;
  const int result = invocation.Forward();
  guard.Dismiss();
  Thread& thread = *known.thread;
  if (!Likely(result == 0) || !Likely(FoundNothing(invocation)) || !Likely(thread.frame == frame)) {
    return finish(known, invocation.arguments, result);
  }
  thread.frame = 0;
  if (invocation.Has(requests) && kClaims) Unclaim(thread.mpi->awaited);
  if (claims_one) known.request->claimed = false;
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
  for (KnownPoll& known : std::span(last.thread->known_polls.data(), count)) {
    if (IsFrom(known, invocation)) return last.successor = &known;
  }
  return nullptr;
}

// For RepeatPoll.
int FinishRepeatedPoll(const KnownPoll& known, const Invocation& invocation, int result);

}  // namespace uctrace::agent::mpi
