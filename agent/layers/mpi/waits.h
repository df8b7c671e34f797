// Waits and tests. The requests are looked up only once they have ended or a test has found
// nothing, so a call costs little for those that it leaves alone.
#pragma once

#include "agent/layers/mpi/requests.h"

namespace uctrace::agent::mpi {

[[gnu::always_inline]] inline size_t GivenCount(const Invocation& invocation) {
  return invocation.Has(Parameter::count) ? std::max(invocation.Int(Parameter::count), 0) : 1;
}

[[gnu::always_inline]] inline size_t CountOf(const Invocation& invocation) {
  return Likely(invocation[Parameter::requests] != 0) ? GivenCount(invocation) : 0;
}

[[gnu::always_inline]] inline bool FoundNothing(const Invocation& invocation) {
  using enum Parameter;
  if (invocation.Has(outcount)) return *PointerOf<int>(invocation[outcount]) <= 0;
  return *PointerOf<int>(invocation[flag]) == 0 ||
         (invocation.Has(index) && *PointerOf<int>(invocation[index]) == kMpiUndefined);
}

// Returns how many handles there is room for now: `count`, or 0.
[[gnu::cold]] size_t MakeRoomToAwait(Thread& thread, size_t count);

// Returns how many were noted.
[[gnu::always_inline]] inline size_t NoteAwaited(Thread& thread, Word handles, size_t count) {
  Awaited& awaited = thread.mpi->awaited;
  if (count == 1) {
    *PointerOf<Word>(awaited.handles) = library.HandleAt(handles);
  } else if (count > 1) {
    if (count > awaited.capacity) count = MakeRoomToAwait(thread, count);
    std::memcpy(PointerOf<void>(awaited.handles), PointerOf<void>(handles),
                count * library.handle_size);
  }
  awaited.serial = newest_serial.load(std::memory_order_relaxed);
  recorder::Store(*awaited.shown, count);
  return count;
}

// Where a wait's statuses will be, or 0 if there is no memory for the agent's own.
[[gnu::always_inline]] inline Word UseStatuses(ThreadState& state, const Invocation& invocation,
                                               size_t number, StatusBuffer& own) {
  using enum Parameter;
  if (invocation.Has(status)) return invocation.UseStatus(own);
  Word& given = invocation[statuses];
  if (given != library.status_ignore) return given;
  StatusBuffer* room = state.statuses.TryGet(number);
  return room == nullptr ? 0 : given = reinterpret_cast<Word>(room);
}

// Whether any of the awaited requests could have ended. A test of nothing but null and inactive
// ones succeeds, yet has found nothing.
bool AwaitsAny(Thread& thread);

// Adds the awaited requests to those of the thread's run of polls.
void MarkAwaited(Thread& thread);

// Ends a poll that has found nothing, and makes it known.
void LeaveKnown(PackedCall call, const Invocation& invocation);

// After the call has returned. It leaves the call.
[[gnu::cold]] void FinishFailedWait(PackedCall call, const Invocation& invocation, Word status_at,
                                    int result);

[[gnu::cold]] void CompleteUnusualRequest(Thread& thread, Request& taken, Word status_at,
                                          uint64_t time);

// Records the end of the awaited request at `index`, which a call saw at `time`.
template <typename Handle>
[[gnu::always_inline]] inline void CompleteAwaited(Thread& thread, size_t index, Word status_at,
                                                   uint64_t time) {
  ThreadState& state = *thread.mpi;
  Request* request = FindRequest(thread, PointerOf<Handle>(state.awaited.handles)[index],
                                 state.awaited.serial, /*take=*/true);
  if (request == nullptr || !Likely(request->active())) return;
  const abi::RingRecord& posted = request->row.call;
  if (request->row.ending == kEndsSimply) {
    thread.ring.Write([&](abi::RingRecord & record) __attribute__((always_inline)) {
      record = posted;
      record.flags |= kFlagCompletion;
      record.time = time;
    });
    return Finish(state, *request);
  }
  if (!Likely(request->row.ending == kEndsAsReceive))
    return CompleteUnusualRequest(thread, *request, status_at, time);
  const Status status = sizeof(Handle) == sizeof(Word) ? Library::OpenMpiStatusAt(status_at)
                                                       : Library::MpichStatusAt(status_at);
  uint64_t partner = abi::PartnerOf(posted);
  if ((posted.flags & (kFlagAnySource | abi::kHasUnknownBytes)) != 0) [[unlikely]] {
    if ((posted.flags & abi::kHasUnknownBytes) != 0 || !abi::IsInHostMemory(posted))
      return CompleteUnusualRequest(thread, *request, status_at, time);
    partner = abi::PartnerOf(posted.comm, SourceOf(*request, status.source));
  }
  // No channel is that of MPI_PROC_NULL, or has a kind of memory in its partner.
  const Channel* channel = state.channels.Find(partner, status.tag);
  if (!Likely(channel != nullptr)) return CompleteUnusualRequest(thread, *request, status_at, time);
  CountReceived(*channel, status.bytes, request->row.signature);
  thread.ring.Write([&](abi::RingRecord & record) __attribute__((always_inline)) {
    abi::SetHead(record, abi::HeadOf(posted) | abi::HeadOf(0, kFlagCompletion, 0));
    record.call = posted.call;
    record.tag = status.tag;
    abi::SetPartner(record, partner);
    abi::SetBytesAndExtra(record, status.bytes, posted.size);
    record.time = time;
  });
  Finish(state, *request);
}

[[gnu::always_inline]] inline void CompleteOne(Thread& thread, size_t index, Word status_at,
                                               uint64_t time) {
  if (library.is_open_mpi) return CompleteAwaited<Word>(thread, index, status_at, time);
  CompleteAwaited<uint32_t>(thread, index, status_at, time);
}

// Those that are `listed`, or without a list the first. There is a status for each, or none.
void CompleteSeveral(Thread& thread, const int* listed, size_t ended, Word status_at,
                     uint64_t time);

// After the call has returned. It leaves the call. `noted` is what NoteAwaited has returned.
[[gnu::always_inline]] inline void FinishWait(PackedCall& call, const Invocation& invocation,
                                              size_t noted, Word status_at, int result) {
  using enum Parameter;
  Thread& thread = call.thread();
  if (result != 0) return FinishFailedWait(call.Copy(), invocation.Copy(), status_at, result);
  if (invocation.Has(outcount)) {
    const int ended = noted == 0 ? 0 : std::max(*PointerOf<int>(invocation[outcount]), 0);
    CompleteSeveral(thread, PointerOf<int>(invocation[indices]), ended, status_at, call.end());
  } else if (invocation.Has(statuses)) {
    CompleteSeveral(thread, nullptr, noted, status_at, call.end());
  } else if (const size_t at = invocation.Has(index) ? *PointerOf<int>(invocation[index]) : 0;
             Likely(at < noted)) {
    CompleteOne(thread, at, status_at, call.end());
  }
  call.Leave(0);
}

[[gnu::always_inline]] inline bool WasFruitless(Thread& thread, const Invocation& invocation) {
  using enum Parameter;
  return FoundNothing(invocation) ||
         (!invocation.Has(index) && !invocation.Has(outcount) && !AwaitsAny(thread));
}

[[gnu::always_inline]] inline int Wait(Thread& thread, const Invocation& invocation) {
  const size_t number = CountOf(invocation);
  const Site& site = thread.SiteFor(invocation.op, invocation.return_address);
  PackedCall call(thread, *site.row, invocation.arguments);
  call.BeginPlain(invocation.op, site.id, number);
  const size_t noted = NoteAwaited(thread, invocation[Parameter::requests], number);
  StatusBuffer own;
  const Word status_at = UseStatuses(*thread.mpi, invocation, number, own);
  if (invocation.Has(Parameter::statuses)) thread.mpi->awaited.statuses = status_at;
  const bool polls = invocation.Is(kTraitPoll);
  if (polls) {
    call.EnterPoll();
  } else {
    call.Enter();
  }
  const int result = invocation.Forward();
  if (polls && result == 0 && WasFruitless(thread, invocation)) {
    LeaveKnown(call.Copy(), invocation.Copy());
  } else if (polls ? call.ReturnFromPoll() : call.Return()) {
    FinishWait(call, invocation, noted, status_at, result);
  }
  return result;
}

}  // namespace uctrace::agent::mpi
