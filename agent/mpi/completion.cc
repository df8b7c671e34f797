// Calls on requests: start, wait, test, cancel and free.
#include <algorithm>

#include "agent/mpi/channels.h"
#include "agent/mpi/handlers.h"
#include "agent/mpi/polls.h"
#include "agent/mpi/requests.h"

namespace uctrace::agent::mpi {
namespace {

using enum Parameter;

// The request that the call's only argument points to.
Request* OnlyRequest(const Invocation& invocation) {
  return invocation[requests] == 0 ? nullptr : FindRequest(library.HandleAt(invocation[requests]));
}

// Shows in the thread's row which requests the call is about. Polls add to the set of their run.
class Marking {
 public:
  Marking(Thread& thread, bool polls) : row_(*thread.row) {
    if (!polls || row_.poll_count == 0) {
      recorder::Add(row_.wait_mark, 1);
      recorder::Store(row_.untracked_requests, 0);
    }
    waiter_ = WaiterOf(thread);
  }

  // Returns the request if it is tracked and active.
  Request* Mark(Word handle) {
    if (handle == library.request_null) return nullptr;
    Request* request = FindRequest(handle);
    if (request != nullptr && (request->claimed || !request->active())) return nullptr;
    any_ = true;
    if (request != nullptr ? !request->has_row : !IsCompleteHandle(handle)) {
      recorder::Store(row_.untracked_requests, std::max(row_.untracked_requests, ++untracked_));
    }
    if (request != nullptr) recorder::Store(request->row->waiter, request->waiter = waiter_);
    return request;
  }

  // A test of nothing but null and inactive requests succeeds, yet has found nothing.
  bool any() const { return any_; }

 private:
  abi::ThreadRow& row_;
  uint64_t waiter_ = 0;
  uint32_t untracked_ = 0;
  bool any_ = false;
};

void CompleteAll(Call& call, const Invocation& invocation, const Awaited& awaited, Word status_at,
                 int result) {
  const bool errors_in_statuses = library.ErrorClassOf(result) == library.error_in_status &&
                                  invocation.Has(statuses) && status_at != 0;
  const auto complete = [&](int64_t at, size_t status_index) {
    if (at < 0 || static_cast<size_t>(at) >= awaited.count || awaited.requests[at] == nullptr)
      return;
    Request& request = *awaited.requests[at];
    // After an error, MPI has finished with those whose handles it has cleared.
    if (result != 0 && library.HandleAt(invocation[requests], at) == request.handle &&
        !request.op().Has(kTraitPersistent)) {
      return;
    }
    const Status status = status_at == 0 ? Status{} : library.StatusAt(status_at, status_index);
    awaited.requests[at] = nullptr;
    CompleteRequest(call, request, status_at == 0 ? nullptr : &status,
                    errors_in_statuses ? status.error : result);
  };
  if (result != 0 && !errors_in_statuses) {
    status_at = 0;
    for (size_t i = 0; i < awaited.count; ++i) complete(static_cast<int64_t>(i), 0);
  } else if (invocation.Has(index)) {
    complete(*PointerOf<int>(invocation[index]), 0);
  } else if (invocation.Has(outcount)) {
    for (int i = 0; i < *PointerOf<int>(invocation[outcount]); ++i) {
      complete(PointerOf<int>(invocation[indices])[i], i);
    }
  } else {
    for (size_t i = 0; i < awaited.count; ++i) complete(static_cast<int64_t>(i), i);
  }
}

// Returns RequestRow::number.
uint64_t CountStart(Call& call, const Request& request) {
  const abi::RequestRow& row = *request.row;
  const OpKind kind = request.op().kind;
  if (kind == OpKind::kCollective && request.comm != nullptr) {
    return CountRepetition(*request.comm, call.record());
  }
  if (kind != OpKind::kSend && kind != OpKind::kReceive) return 0;
  abi::ChannelRow& channel = ChannelFor(*call.thread().mpi, row.comm, row.peer, row.tag);
  if (kind == OpKind::kSend) {
    CountSend(channel, row.bytes, call.site().id);
    return channel.sends;
  }
  recorder::Add(channel.posted, 1);
  return channel.posted;
}

void Activate(Call& call, Request& request, bool is_only) {
  Thread& thread = call.thread();
  abi::RequestRow& row = *request.row;
  const bool sends = request.op().kind == OpKind::kSend;
  const uint64_t number = CountStart(call, request);
  {
    const recorder::ScopedChange change(row.sequence);
    row.state = abi::RequestState::kActive;
    row.time = call.record().time;
    row.site = call.site().id;
    row.call = call.record().call;
    row.send_progress = SendProgress::kUnknown;
    row.number = number;
  }
  if (sends && is_only) WatchSend(thread, row);
  abi::Record& part = thread.ring.Begin();
  Describe(request, kFlagPart | kFlagInProgress, part);
  if (IsOnCuda(part)) [[unlikely]] {
    if (sends) {
      CountGpuSend(*thread.mpi, part, number);
    } else if (request.op().kind != OpKind::kReceive) {
      CountGpuCall(*thread.mpi, part);
    }
  }
  thread.ring.Commit();
}

}  // namespace

void FinishWait(Call& call, const Invocation& invocation, const Awaited& awaited, Word status_at,
                int result) {
  CompleteAll(call, invocation, awaited, status_at, result);
  Leave(call, result);
}

int Wait(Thread& thread, const Invocation& invocation) {
  Call call(thread, invocation.op, invocation.return_address);
  ThreadState& state = *thread.mpi;
  Unclaim(state.awaited);  // Left by a call that did not return.
  const bool polls = invocation.Is(kTraitPoll);
  const size_t number = CountOf(invocation);
  Awaited awaited{state.awaited_scratch.TryGet(number), number};
  if (awaited.requests == nullptr) awaited.count = 0;
  Marking marking(thread, polls);
  for (size_t i = 0; i < awaited.count; ++i) {
    Request* request = marking.Mark(library.HandleAt(invocation[requests], i));
    if (request != nullptr) request->claimed = true;
    awaited.requests[i] = request;
  }
  call.record().mpi.extra = number;
  const Word status_at = UseStatuses(state, invocation, number);
  awaited.statuses = StatusesInOrder(invocation);
  state.awaited = awaited;
  if (polls) {
    call.EnterPoll(invocation.arguments);
  } else {
    call.Enter(invocation.arguments);
  }
  const int result = invocation.Forward();
  if (polls && result == 0 && (!marking.any() || FoundNothing(invocation))) {
    if (awaited.count != 0) {
      LeaveKnown(call, invocation, marking.any());
    } else {
      call.LeaveFruitless();
    }
  } else if (polls ? call.ReturnFromPoll() : call.Return()) {
    FinishWait(call, invocation, awaited, status_at, result);
  }
  Unclaim(state.awaited);
  return result;
}

// MPI_Request_get_status and its kin leave the request to a later wait.
int Inspect(Thread& thread, const Invocation& invocation) {
  Call call(thread, invocation.op, invocation.return_address);
  Marking marking(thread, true);
  const size_t number = invocation.Has(request) ? 1 : CountOf(invocation);
  for (size_t i = 0; i < number; ++i) {
    marking.Mark(invocation.Has(request) ? library.Handle(invocation[request])
                                         : library.HandleAt(invocation[requests], i));
  }
  call.record().mpi.extra = number;
  call.EnterPoll(invocation.arguments);
  const int result = invocation.Forward();
  if (result == 0 && (!marking.any() || FoundNothing(invocation))) {
    call.LeaveFruitless();
  } else if (call.ReturnFromPoll()) {
    Leave(call, result);
  }
  return result;
}

int Start(Thread& thread, const Invocation& invocation) {
  Call call(thread, invocation.op, invocation.return_address);
  const size_t number = CountOf(invocation);
  call.record().mpi.extra = number;
  // Open MPI may give a restarted request another handle, so they are looked up before the call.
  Unclaim(thread.mpi->awaited);
  Request** started = thread.mpi->awaited_scratch.TryGet(number);
  for (size_t i = 0; i < number && started != nullptr; ++i) {
    started[i] = FindRequest(library.HandleAt(invocation[requests], i));
  }
  recorder::Store(thread.row->send_progress, SendProgress::kUnknown);
  return Run(call, invocation, [&] {
    for (size_t i = 0; i < number; ++i) {
      if (started == nullptr || started[i] == nullptr) {
        segment.CountDrop(Drop::kChannels);
      } else if (started[i]->op().Has(kTraitPersistent)) {
        MoveRequest(*started[i], library.HandleAt(invocation[requests], i));
        Activate(call, *started[i], number == 1);
      }
    }
  });
}

int Cancel(Thread& thread, const Invocation& invocation) {
  if (Request* request = OnlyRequest(invocation)) recorder::Store(request->row->cancelled, 1);
  return Other(thread, invocation);
}

int FreeRequest(Thread& thread, const Invocation& invocation) {
  Unclaim(thread.mpi->awaited);
  if (Request* request = OnlyRequest(invocation)) AbandonRequest(thread, *request);
  return Other(thread, invocation);
}

}  // namespace uctrace::agent::mpi
