// A loop that waits repeats one poll, and the thread's row then describes it already.
#pragma once

#include <algorithm>
#include <functional>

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

// Ends a poll that has found nothing, and makes it the one that may be repeated.
inline void LeaveRepeatable(Call& call, const Invocation& invocation) {
  Thread& thread = call.thread();
  if (abi::Record* entry = call.LeaveFruitless()) {
    LastPoll& last = thread.last_poll;
    last.return_address = invocation.return_address;
    last.next = invocation.next;
    last.site = &call.site();
    last.totals = call.site().row;
    last.entry = entry;
    last.waiter = WaiterOf(thread);
    last.sequence = thread.row->sequence;
    last.request = nullptr;
    last.handle_count = 0;
  }
}

// Whether the thread's last call was this poll, and this one need not be timed.
[[gnu::always_inline]] inline bool IsRepeated(const Thread& thread, const Invocation& invocation) {
  const LastPoll& last = thread.last_poll;
  return Likely(last.return_address == invocation.return_address) &&
         Likely(last.next == invocation.next) && Likely(last.sequence == thread.row->sequence) &&
         Likely(thread.untimed_polls + 1 < thread.poll_stride);
}

// False unless this run of polls has marked each of the requests, and there is one.
[[gnu::always_inline]] inline bool TryClaimAgain(Thread& thread, const Invocation& invocation) {
  using enum Parameter;
  ThreadState& state = *thread.mpi;
  const size_t number = GivenCount(invocation);
  if (!Likely(invocation[requests] != 0) ||
      (invocation.Has(count) && !Likely(number == thread.row->call.mpi.extra)))
    return false;
  Request** claims = state.awaited.requests;
  bool any = false;
  for (size_t i = 0; i < number; ++i) {
    const Word handle = library.HandleAt(invocation[requests], i);
    Request* request = claims[i];
    if (!Likely(request != nullptr && request->handle == handle)) {
      request = claims[i] = handle == library.request_null ? nullptr : FindRequest(handle);
      if (handle == library.request_null) continue;
    }
    if (!Likely(request != nullptr && request->waiter == thread.last_poll.waiter &&
                !request->claimed)) {
      state.awaited.count = i;  // For the ordinary way to let go of.
      return false;
    }
    any = request->claimed = true;
  }
  state.awaited.count = number;
  LastPoll& last = thread.last_poll;
  if (!invocation.Has(count)) {
    last.request = claims[0];
  } else if (any && number <= last.handles.size() &&
             segment.header().thread_level <= ThreadLevel::kFunneled) {
    last.handle_count = static_cast<uint32_t>(number);
    for (size_t i = 0; i < number; ++i) last.handles[i] = library.HandleAt(invocation[requests], i);
  }
  return any;
}

// The same for MPI_Test of the very request that it tested last, with a shorter chain of loads.
[[gnu::always_inline]] inline bool TryClaimSame(Thread& thread, const Invocation& invocation) {
  const Word handle_at = invocation[Parameter::requests];
  Request* request = thread.last_poll.request;
  if (!Likely(handle_at != 0) || !Likely(request != nullptr) ||
      !Likely(request->handle == library.HandleAt(handle_at)) ||
      !Likely(request->waiter == thread.last_poll.waiter) || !Likely(!request->claimed)) {
    return false;
  }
  request->claimed = true;
  thread.mpi->awaited.count = 1;
  return true;
}

// For a test of the very requests that it tested last. They need no claim.
[[gnu::always_inline]] inline bool AreSameRequests(Thread& thread, const Invocation& invocation) {
  const LastPoll& last = thread.last_poll;
  const Word handles_at = invocation[Parameter::requests];
  const size_t number = last.handle_count;
  if (!Likely(number != 0) || !Likely(number == GivenCount(invocation)) || !Likely(handles_at != 0))
    return false;
  const auto same = [&](const auto* given) {
    return std::equal(given, given + number, last.handles.data(), std::equal_to<>());
  };
  if (!Likely(library.is_open_mpi ? same(PointerOf<Word>(handles_at))
                                  : same(PointerOf<uint32_t>(handles_at))))
    return false;
  thread.mpi->awaited.count = number;
  return true;
}

[[gnu::always_inline]] inline bool IsSameProbe(const Thread& thread, const Invocation& invocation) {
  using enum Parameter;
  const Route& route = thread.last_poll.site->route;
  return Likely(route.comm_handle == invocation[comm]) &&
         Likely(route.peer_and_tag ==
                PeerAndTag({0, 0, invocation.Int(source), invocation.Int(tag)}));
}

// `finish` ends a poll that has found something or failed. `kClaimed` is for after TryClaimAgain.
template <bool kClaimed, typename Finish>
[[gnu::always_inline]] inline int RepeatPoll(Thread& thread, const Invocation& invocation,
                                             Finish finish) {
  using enum Parameter;
  const LastPoll& last = thread.last_poll;
  StatusBuffer own;
  if (invocation.Has(status)) {
    invocation.UseStatus(own);
  } else {
    const Word status_at = UseStatuses(*thread.mpi, invocation, GivenCount(invocation));
    if (!invocation.Has(indices)) thread.mpi->awaited.statuses = status_at;
  }
  ++thread.untimed_polls;
  recorder::Add(last.totals->count, 1);
  const auto frame = reinterpret_cast<uintptr_t>(invocation.arguments);
  thread.frame = frame;
  recorder::Publish(thread.row->sequence, last.sequence | abi::kThreadInside);
  ScopedUnwindGuard guard;
  const int result = invocation.Forward();
  guard.Dismiss();
  if (!Likely(result == 0) || !Likely(FoundNothing(invocation)) || !Likely(thread.frame == frame)) {
    return finish(thread, invocation.arguments, result);
  }
  recorder::Add(last.entry->mpi.extra, 1);
  recorder::Add(last.totals->fruitless, 1);
  recorder::Publish(thread.row->sequence, last.sequence);
  thread.frame = 0;
  if (invocation.Has(count) && kClaimed) {
    Unclaim(thread.mpi->awaited);
  } else if (invocation.Has(requests)) {
    if (!invocation.Has(count)) last.request->claimed = false;
    thread.mpi->awaited.count = 0;
  }
  return 0;
}

// For RepeatPoll.
int FinishRepeatedPoll(Thread& thread, const Invocation& invocation, int result);

}  // namespace uctrace::agent::mpi
