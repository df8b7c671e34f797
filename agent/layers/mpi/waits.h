// Waits and tests. The requests are looked up only once they have ended or a test has found
// nothing, so a call costs little for those that it leaves alone.
#pragma once

#include "agent/layers/mpi/handlers.h"
#include "agent/layers/mpi/requests.h"

namespace uctrace::agent::mpi {

[[gnu::always_inline]] inline size_t GivenCount(const Invocation& invocation) {
  return invocation.Has(Parameter::count) ? std::max(invocation.Int(Parameter::count), 0) : 1;
}

[[gnu::always_inline]] inline size_t CountOf(const Invocation& invocation) {
  return VeryLikely(invocation[Parameter::requests] != 0) ? GivenCount(invocation) : 0;
}

[[gnu::always_inline]] inline bool FoundNothing(const Invocation& invocation) {
  using enum Parameter;
  if (invocation.Has(outcount)) return *PointerOf<int>(invocation[outcount]) <= 0;
  return *PointerOf<int>(invocation[flag]) == 0 ||
         (invocation.Has(index) && *PointerOf<int>(invocation[index]) == kMpiUndefined);
}

[[gnu::cold]] const SiteDescriptor& DescribeSite(Thread& thread, const Invocation& invocation);

// Null if the call needs RecordAgain.
[[gnu::always_inline]] inline const SiteDescriptor* SiteDescriptorOf(Thread& thread,
                                                                     const Invocation& invocation) {
  const SiteDescriptor* known = StateOf(thread).waits.Find(KeyOfSite(invocation));
  return known != nullptr || invocation.is_usual ? known : &DescribeSite(thread, invocation.Copy());
}

// Returns how many handles there is room for now: `count`, or 0.
[[gnu::cold]] size_t MakeRoomToAwait(Thread& thread, size_t count);

// There is room for them.
[[gnu::always_inline]] inline void CopyAwaited(Awaited& awaited, Word handles, size_t count) {
  if (__builtin_constant_p(count) && count == 1) {
    *PointerOf<Word>(awaited.handles) = library.HandleAt(handles);
  } else if (const size_t bytes = count * library.handle_size; bytes == 2 * sizeof(Word)) {
    std::memcpy(PointerOf<void>(awaited.handles), PointerOf<void>(handles), 2 * sizeof(Word));
  } else if (Likely(count != 0)) {
    std::memcpy(PointerOf<void>(awaited.handles), PointerOf<void>(handles), bytes);
  }
  awaited.serial = newest_serial.load(std::memory_order_relaxed);
  recorder::Store(*awaited.shown, count);
}

[[gnu::always_inline]] inline void NoteAwaited(Thread& thread, Word handles, size_t count) {
  Awaited& awaited = StateOf(thread).awaited;
  if (count > 1 && !VeryLikely(count <= awaited.capacity)) count = MakeRoomToAwait(thread, count);
  CopyAwaited(awaited, handles, count);
}

// For a usual wait. False if the program ignores its statuses, and the agent has no room for them.
[[gnu::always_inline]] inline bool TryUseOwnStatuses(ThreadState& state,
                                                     const Invocation& invocation, size_t number) {
  Word& given = invocation[Parameter::statuses];
  if (!Likely(given == library.status_ignore)) return true;
  if (!VeryLikely(state.statuses.Holds(number))) return false;
  given = reinterpret_cast<Word>(state.statuses.items());
  return true;
}

// Where a wait's statuses will be, or 0 if there is no memory for the agent's own.
[[gnu::always_inline]] inline Word UseStatuses(ThreadState& state, const Invocation& invocation,
                                               size_t number, StatusBuffer& own) {
  using enum Parameter;
  if (invocation.Has(status)) return invocation.UseStatus(own);
  Word& given = invocation[statuses];
  if (invocation.is_usual || given != library.status_ignore) return given;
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

// Before its error handler runs, whose own calls would leave the wait no way to say so.
void CompleteSuccessesOfFailedWait(Thread& thread, Op op, Word* arguments);

// Return and FinishFailedWait. Returns `result`.
[[gnu::cold]] int ReturnFromFailedWait(PackedCall call, const Invocation& invocation,
                                       Word status_at, int result);

template <typename Handle>
inline constexpr size_t kStatusSize = sizeof(Handle) == sizeof(Word) ? 24 : 20;

// TryRecordEnd for a request that kEndsAsReceive.
template <typename Handle>
[[gnu::always_inline]] inline bool TryRecordReceived(Thread& thread, const Request& request,
                                                     Word status_at, uint64_t time, bool may_call) {
  const abi::RingRecord& posted = request.row.call;
  const auto status = [status_at]() __attribute__((always_inline)) {
    return sizeof(Handle) == sizeof(Word) ? Library::OpenMpiStatusAt(status_at)
                                          : Library::MpichStatusAt(status_at);
  };
  uint64_t partner = abi::PartnerOf(posted);
  if (!Likely((posted.flags & (kFlagAnySource | abi::kHasUnknownBytes)) == 0)) {
    if ((recorder::Load(posted.flags) & abi::kHasUnknownBytes) != 0 || !abi::IsInHostMemory(posted))
      return false;
    if (!may_call && (request.comm == nullptr || request.comm->peers->range_count != 1))
      return false;
    partner = abi::PartnerOf(posted.comm, SourceOf(request, status().source));
  }
  // No channel is that of MPI_PROC_NULL, or has a kind of memory in its partner.
  const int32_t tag = status().tag;
  Channels& channels = StateOf(thread).channels;
  const Channel* channel =
      may_call ? channels.Find(partner, tag) : channels.Find(partner, tag, *request.channel);
  if (!VeryLikely(channel != nullptr)) {
    if (!may_call || abi::PeerIn(partner) == kNullPeer || !abi::IsInHostMemory(posted))
      return false;
    channel = &channels.Of(partner, tag);
  }
  const uint64_t bytes = status().bytes;
  CountReceived(*channel, bytes, request.row.signature);
  thread.ring.Write([&](abi::RingRecord & record) __attribute__((always_inline)) {
    abi::SetHead(record, abi::HeadOf(posted) | abi::HeadOf(0, kFlagCompletion, 0));
    record.call = posted.call;
    record.tag = tag;
    abi::SetPartner(record, partner);
    abi::SetBytesAndExtra(record, bytes, posted.size);
    record.time = time;
  });
  return true;
}

// Counts and records the end of an active request, unless that is unusual. More is usual if it
// `may_call` other functions; if not, it is the sole thread.
template <typename Handle>
[[gnu::always_inline]] inline bool TryRecordEnd(Thread& thread, const Request& request,
                                                Word status_at, uint64_t time, bool may_call) {
  if (request.row.ending == kEndsAsReceive)
    return TryRecordReceived<Handle>(thread, request, status_at, time, may_call);
  if (!VeryLikely(recorder::Load(request.row.ending) == kEndsSimply)) return false;
  thread.ring.Write([&](abi::RingRecord & record) __attribute__((always_inline)) {
    abi::CopyWithFlags(record, request.row.call, kFlagCompletion);
    record.time = time;
  });
  return true;
}

// Records the end of an awaited request, which a call saw at `time`.
void CompleteAwaited(Thread& thread, Word handle, Word status_at, uint64_t time);
void CompleteAwaitedAt(Thread& thread, size_t index, Word status_at, uint64_t time);

// The same for the sole thread, and without a call. False if it has done nothing.
template <typename Handle>
[[gnu::always_inline]] inline bool TryCompleteAlone(Thread& thread, Handle handle, Word status_at,
                                                    uint64_t time) {
  if (sizeof(Handle) == sizeof(Word) && recorder::Holds(complete_send, handle)) return true;
  Request*& chain = requests_by_handle.ChainOf(handle);
  Request* request = chain;
  if (request == nullptr) return true;
  if (!VeryLikely(request->row.handle == handle)) return false;
  if (Likely(request->IsPlainReceive())) {
    if (!TryRecordReceived<Handle>(thread, *request, status_at, time, /*may_call=*/false))
      return false;
  } else if (!VeryLikely(request->active()) ||
             !TryRecordEnd<Handle>(thread, *request, status_at, time, /*may_call=*/false)) {
    return false;
  } else if (request->persistent()) {
    recorder::Store(request->row.state, abi::RequestState::kInactive);
    return true;
  }
  recorder::Store(request->row.state, abi::RequestState::kFree);
  chain = request->next;
  StateOf(thread).requests.Push(*request);
  return true;
}

// Of the awaited request at `handle`.
template <typename Handle>
[[gnu::always_inline]] inline void CompleteAt(Thread& thread, const Handle* handle, Word status_at,
                                              uint64_t time) {
  if (!IsSoleThread(&thread) || !VeryLikely(TryCompleteAlone(thread, *handle, status_at, time)))
    CompleteAwaited(thread, recorder::Load(*handle), status_at, time);
}

// CompleteSeveral among threads, for the standard ABI, and where there was no memory for statuses.
void CompleteOneByOne(Thread& thread, const int* listed, size_t ended, Word status_at,
                      uint64_t time);

// Of the first `count` awaited requests, which is above 0.
template <typename Handle>
[[gnu::always_inline]] inline void CompleteFirst(Thread& thread, size_t count, Word status_at,
                                                 uint64_t time) {
  if (!IsSoleThread(&thread)) return CompleteOneByOne(thread, nullptr, count, status_at, time);
  const Handle* handle = PointerOf<const Handle>(StateOf(thread).awaited.handles);
  for (const Handle* end = handle + count; true; status_at += kStatusSize<Handle>) {
    if (!VeryLikely(TryCompleteAlone(thread, *handle, status_at, time)))
      CompleteAwaited(thread, recorder::Load(*handle), status_at, time);
    if (++handle == end) return;
  }
}

// Only Open MPI's is inlined. One copy is enough to crowd the registers.
[[gnu::always_inline]] inline void CompleteOne(Thread& thread, size_t index, Word status_at,
                                               uint64_t time) {
  const Word handles = StateOf(thread).awaited.handles;
  if (!library.HasOpenMpisAbi() || !IsSoleThread(&thread) ||
      !VeryLikely(TryCompleteAlone(thread, PointerOf<Word>(handles)[index], status_at, time))) {
    CompleteAwaitedAt(thread, index, status_at, time);
  }
}

// Those that are `listed`, or without a list the first. There is a status for each, or none.
void CompleteSeveral(Thread& thread, const int* listed, size_t ended, Word status_at,
                     uint64_t time);

// After the call has returned. It leaves the call. So many requests were `noted`.
[[gnu::always_inline]] inline void FinishWait(PackedCall& call, const Invocation& invocation,
                                              size_t noted, Word status_at, int result) {
  using enum Parameter;
  Thread& thread = call.thread();
  if (!VeryLikely(result == 0))
    return FinishFailedWait(call.Copy(), invocation.Copy(), status_at, result);
  if (invocation.Has(outcount)) {
    const int ended = noted == 0 ? 0 : std::max(*PointerOf<int>(invocation[outcount]), 0);
    CompleteSeveral(thread, PointerOf<int>(invocation[indices]), ended, status_at, call.end());
  } else if (invocation.Has(statuses)) {
    if (invocation.is_usual && !invocation.Is(kTraitPoll) && library.HasOpenMpisAbi()) {
      CompleteFirst<Word>(thread, noted, status_at, call.end());
    } else {
      CompleteSeveral(thread, nullptr, noted, status_at, call.end());
    }
  } else if (const int64_t at = invocation.Has(index) ? *PointerOf<int>(invocation[index]) : 0;
             Likely(at >= 0) && (invocation.is_usual || static_cast<size_t>(at) < noted)) {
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
  using enum Parameter;
  // A usual wait has some requests, and room for them and their statuses.
  Awaited& awaited = StateOf(thread).awaited;
  const size_t given = invocation.Has(count) ? static_cast<uint32_t>(invocation.Int(count)) : 1;
  const SiteDescriptor* known = SiteDescriptorOf(thread, invocation);
  if (invocation.is_usual &&
      (!VeryLikely(known != nullptr) || !VeryLikely(invocation[requests] != 0) ||
       (invocation.Has(count) && !VeryLikely(given - 1 < awaited.capacity)) ||
       (invocation.Has(statuses) && !TryUseOwnStatuses(StateOf(thread), invocation, given)))) {
    return RecordAgain(thread, invocation.Copy(), Wait);
  }
  const size_t number = invocation.is_usual ? given : CountOf(invocation);
  PackedCall call = CallAt(*known->site, thread, invocation);
  call.BeginPlain(known->head, number);
  const size_t noted = invocation.is_usual || number <= std::max<size_t>(awaited.capacity, 1)
                           ? number
                           : MakeRoomToAwait(thread, number);
  CopyAwaited(awaited, invocation[requests], noted);
  StatusBuffer own;
  Word status_at = UseStatuses(StateOf(thread), invocation, number, own);
  if (invocation.Has(statuses)) awaited.statuses = status_at;
  const bool polls = invocation.Is(kTraitPoll);
  if (polls) {
    call.EnterPoll();
  } else {
    call.Enter();
  }
  const int result = invocation.Forward();
  if (invocation.Has(status)) status_at = invocation[status];  // Read again, to save a register.
  if (!polls) {
    if (!VeryLikely(result == 0))
      return ReturnFromFailedWait(call.Copy(), invocation.CopyWithoutSite(), status_at, result);
    if (call.Return()) FinishWait(call, invocation, noted, status_at, 0);
    return 0;
  }
  if (result == 0 && WasFruitless(thread, invocation)) {
    LeaveKnown(call.Copy(), invocation.Copy());
  } else if (call.ReturnFromPoll()) {
    FinishWait(call, invocation, noted, status_at, result);
  }
  return result;
}

}  // namespace uctrace::agent::mpi
