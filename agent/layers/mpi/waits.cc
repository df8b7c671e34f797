#include "agent/layers/mpi/waits.h"

#include "agent/layers/mpi/handlers.h"

namespace uctrace::agent::mpi {
namespace {

using enum Parameter;

constexpr size_t kLeastAwaited = 64;

template <typename Handle>
void CompleteEach(Thread& thread, const int* listed, size_t ended, Word status_at, uint64_t time) {
  if (ended == 0) return;
  if (listed == nullptr) return CompleteFirst<Handle>(thread, ended, status_at, time);
  const Awaited& awaited = StateOf(thread).awaited;
  for (const int at : std::span(listed, ended)) {
    if (Likely(static_cast<size_t>(at) < awaited.count()))
      CompleteAt(thread, PointerOf<const Handle>(awaited.handles) + at, status_at, time);
    status_at += kStatusSize<Handle>;
  }
}

}  // namespace

const SiteDescriptor& DescribeSite(Thread& thread, const Invocation& invocation) {
  SiteDescriptor& fresh = StateOf(thread).waits.Claim(KeyOfSite(invocation));
  const Site site = thread.SiteFor(invocation.op, invocation.return_address);
  fresh.head = abi::HeadOf(IdOf(invocation.op), 0, site.id);
  fresh.site = site.row;
  return fresh;
}

void CompleteOneByOne(Thread& thread, const int* listed, size_t ended, Word status_at,
                      uint64_t time) {
  const Awaited& awaited = StateOf(thread).awaited;
  for (size_t i = 0; i < ended; ++i) {
    const size_t at = listed == nullptr ? i : listed[i];
    if (at >= awaited.count()) continue;
    const Word handle = library.HandleAt(awaited.handles, at);
    if (status_at != 0) {
      CompleteAwaited(thread, handle, status_at + i * library.status_size, time);
      continue;
    }
    Request* taken = FindRequest(thread, handle, awaited.serial, /*take=*/true);
    if (taken != nullptr && taken->active()) CompleteRequest(thread, *taken, nullptr, 0, time);
  }
}

size_t MakeRoomToAwait(Thread& thread, size_t count) {
  Awaited& awaited = StateOf(thread).awaited;
  const size_t capacity = std::bit_ceil(std::max(count, kLeastAwaited));
  const bool was_shown = awaited.shown != &awaited.unshown;
  recorder::Store(*awaited.shown, 0);
  if (!was_shown && awaited.capacity != 0) free(PointerOf<void>(awaited.handles));
  abi::ChunkHeader* chunk =
      segment.TryAppend(abi::Table::kAwaited, library.handle_size, capacity, thread.slot);
  if (chunk == nullptr) segment.CountDrop(Drop::kRequests);
  Word* room = chunk != nullptr ? recorder::RowsOf<Word>(chunk) : TryAllocate<Word>(capacity);
  awaited.handles = reinterpret_cast<Word>(room != nullptr ? room : &awaited.only);
  awaited.shown = chunk != nullptr ? &chunk->used : &awaited.unshown;
  awaited.capacity = room != nullptr ? capacity : 0;
  if (room == nullptr) segment.CountDrop(Drop::kChannels);
  return room != nullptr ? count : 0;
}

[[gnu::noinline]] void CompleteAwaited(Thread& thread, Word handle, Word status_at, uint64_t time) {
  Request* request = FindRequest(thread, handle, StateOf(thread).awaited.serial, /*take=*/true);
  if (request == nullptr || !request->active()) return;
  if (library.HasOpenMpisAbi()
          ? TryRecordEnd<Word>(thread, *request, status_at, time, /*may_call=*/true)
          : !library.HasWideHandles() &&
                TryRecordEnd<uint32_t>(thread, *request, status_at, time, /*may_call=*/true)) {
    return Finish(StateOf(thread), *request);
  }
  const Status outcome = library.StatusAt(status_at);
  CompleteRequest(thread, *request, &outcome, 0, time);
}

void CompleteAwaitedAt(Thread& thread, size_t index, Word status_at, uint64_t time) {
  CompleteAwaited(thread, library.HandleAt(StateOf(thread).awaited.handles, index), status_at,
                  time);
}

void CompleteSeveral(Thread& thread, const int* listed, size_t ended, Word status_at,
                     uint64_t time) {
  if (!Likely(status_at != 0 && library.abi != MpiAbi::kStandard))
    return CompleteOneByOne(thread, listed, ended, status_at, time);
  if (library.HasOpenMpisAbi()) return CompleteEach<Word>(thread, listed, ended, status_at, time);
  CompleteEach<uint32_t>(thread, listed, ended, status_at, time);
}

bool AwaitsAny(Thread& thread) {
  const Awaited& awaited = StateOf(thread).awaited;
  for (size_t i = 0; i < awaited.count(); ++i) {
    const Word handle = library.HandleAt(awaited.handles, i);
    if (handle == library.request_null) continue;
    const Request* request = FindRequest(thread, handle, awaited.serial);
    if (request == nullptr || request->active()) return true;
  }
  return false;
}

void MarkAwaited(Thread& thread) {
  const Awaited& awaited = StateOf(thread).awaited;
  abi::ThreadRow& row = *thread.row;
  uint32_t untracked = 0;
  for (size_t i = 0; i < awaited.count(); ++i) {
    const Word handle = library.HandleAt(awaited.handles, i);
    if (handle == library.request_null || IsCompleteHandle(handle)) continue;
    Request* request = FindRequest(thread, handle, awaited.serial);
    if (request != nullptr && !request->active()) continue;
    if (request != nullptr)
      recorder::Store(request->row.waiter, uint64_t{thread.slot} << 32 | row.wait_mark);
    if (request == nullptr || !request->has_row()) ++untracked;
  }
  recorder::Store(row.untracked_requests, std::max(row.untracked_requests, untracked));
}

void FinishFailedWait(PackedCall call, const Invocation& invocation, Word status_at, int result) {
  Thread& thread = call.thread();
  const Awaited& awaited = StateOf(thread).awaited;
  const bool in_statuses = library.ErrorClassOf(result) == library.error_in_status &&
                           invocation.Has(statuses) && status_at != 0;
  const bool listed = in_statuses && invocation.Has(outcount);
  const size_t ended =
      listed ? std::max(*PointerOf<int>(invocation[outcount]), 0) : awaited.count();
  for (size_t i = 0; i < ended; ++i) {
    const size_t at = listed ? PointerOf<int>(invocation[indices])[i] : i;
    if (at >= awaited.count()) continue;
    const Word handle = library.HandleAt(awaited.handles, at);
    // MPI has finished with those whose handles it has cleared.
    const bool cleared = library.HandleAt(invocation[requests], at) != handle;
    Request* request = FindRequest(thread, handle, awaited.serial, /*take=*/cleared);
    if (request == nullptr || !request->active() || (!cleared && !request->persistent())) continue;
    const Status outcome = in_statuses ? library.StatusAt(status_at, i) : Status{};
    CompleteRequest(thread, *request, in_statuses ? &outcome : nullptr,
                    in_statuses ? outcome.error : result, call.end());
  }
  call.LeaveFailed(result);
}

void CompleteSuccessesOfFailedWait(Thread& thread, Op call, Word* arguments) {
  const Positions positions = PositionsOf(call);
  const Invocation invocation{.op = call, .positions = positions, .arguments = arguments};
  if (!invocation.Has(statuses) || invocation[statuses] == library.status_ignore ||
      invocation[statuses] == 0)
    return;
  const Awaited& awaited = StateOf(thread).awaited;
  const auto is_cleared = [&](size_t at) {
    return at < awaited.count() &&
           library.HandleAt(invocation[requests], at) != library.HandleAt(awaited.handles, at);
  };
  // A call that was refused for its arguments has cleared none, and has filled in nothing.
  size_t cleared = 0;
  for (size_t at = 0; at < awaited.count(); ++at) cleared += is_cleared(at) ? 1 : 0;
  if (cleared == 0) return;
  const bool listed = invocation.Has(outcount);
  const size_t ended = listed ? std::clamp<int64_t>(*PointerOf<int>(invocation[outcount]), 0,
                                                    static_cast<int64_t>(awaited.count()))
                              : awaited.count();
  for (size_t i = 0; i < ended; ++i) {
    const size_t at = listed ? PointerOf<int>(invocation[indices])[i] : i;
    const Word status_at = invocation[statuses] + i * library.status_size;
    if (is_cleared(at) && library.StatusAt(status_at).error == 0)
      CompleteAwaited(thread, library.HandleAt(awaited.handles, at), status_at, thread.Now());
  }
}

int ReturnFromFailedWait(PackedCall call, const Invocation& invocation, Word status_at,
                         int result) {
  if (call.Return()) FinishFailedWait(call, invocation, status_at, result);
  return result;
}

// MPI_Request_get_status and its kin leave the request to a later wait.
int Inspect(Thread& thread, const Invocation& invocation) {
  Call call = Begin(thread, invocation);
  const bool by_value = invocation.Has(request);
  const size_t number = by_value ? 1 : CountOf(invocation);
  NoteAwaited(thread,
              by_value ? reinterpret_cast<Word>(&invocation[request]) : invocation[requests],
              number);
  call.record().mpi.extra = number;
  call.EnterPoll();
  const int result = invocation.Forward();
  if (result == 0 && call.IsOpen() && (FoundNothing(invocation) || !AwaitsAny(thread))) {
    MarkAwaited(thread);
    call.LeaveFruitless();
  } else if (call.ReturnFromPoll()) {
    call.Leave(result);
  }
  return result;
}

int Cancel(Thread& thread, const Invocation& invocation) {
  if (Request* request = invocation[requests] == 0
                             ? nullptr
                             : FindRequest(thread, library.HandleAt(invocation[requests]))) {
    recorder::Store(request->row.cancelled, 1);
    recorder::Store(request->row.ending, kEndsOtherwise);
  }
  return Other(thread, invocation);
}

int FreeRequest(Thread& thread, const Invocation& invocation) {
  if (invocation[requests] != 0) {
    AbandonRequest(thread, library.HandleAt(invocation[requests]), UINT64_MAX,
                   /*keep_persistent=*/false);
  }
  return Other(thread, invocation);
}

}  // namespace uctrace::agent::mpi
