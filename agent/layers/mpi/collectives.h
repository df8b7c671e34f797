// Calls that all members of a communicator, window or file make.
#pragma once

#include <numeric>

#include "agent/layers/mpi/gpu_buffers.h"
#include "agent/layers/mpi/handlers.h"
#include "agent/layers/mpi/handles.h"
#include "agent/layers/mpi/requests.h"

namespace uctrace::agent::mpi {

// In place of a number of elements.
inline constexpr int64_t kNoAgreedSize = INT64_MIN;
inline constexpr int64_t kNoSize = INT64_MIN + 2;
inline constexpr int64_t kNotCountedYet = INT64_MIN + 1;

[[gnu::cold]] CollectiveDescriptor& DescribeCollective(Thread& thread,
                                                       const Invocation& invocation);
// Makes the descriptor that of a call of so many elements.
void Resize(ThreadState& state, CollectiveDescriptor& known, int64_t count, Word datatype);
// After a collective has returned a failure. It leaves the call, and returns `result`.
[[gnu::cold]] int FinishFailedCollective(PackedCall call, const CollectiveDescriptor& known,
                                         int result);
// After one that has succeeded: its request, and the handle that it has made.
void AdoptResults(Thread& thread, const Invocation& invocation, Comm* on);

// Returns the collective's number.
[[gnu::always_inline]] inline uint64_t CountCollective(abi::CommRow& row,
                                                       const abi::CollectiveSignature& signature,
                                                       uint64_t digest, uint64_t time,
                                                       uint32_t site) {
  const uint64_t before = row.collectives;
  const uint32_t hash = row.recent[(before - 1) % abi::kRecentCollectives].hash;
  const recorder::ScopedChange change(row.sequence);
  abi::CollectiveEntry& newest = row.recent[before % abi::kRecentCollectives];
  std::memcpy(&newest.signature, &signature, sizeof signature);
  newest.time = time;
  newest.site = site;
  newest.hash = static_cast<uint32_t>(recorder::Mix(recorder::Mix(0, hash), digest));
  return row.collectives = before + 1;
}

// Of the blocks of all members.
template <typename Integer>
[[gnu::always_inline]] inline int64_t SumOfCounts(const Integer* counts, const Comm* on) {
  if (on == nullptr || on->is_inter() || counts == nullptr || on->members->size == 0)
    return kNoAgreedSize;
  return std::accumulate(counts, counts + on->members->size, int64_t{0});
}

// The size that all members must agree on is that of one member's block, or of all blocks where
// each member names them all. Only arguments that are significant in this member are read, which
// leaves out those that MPI_IN_PLACE voids.
[[gnu::always_inline]] inline void UpdateSize(ThreadState& state, const Invocation& invocation,
                                              CollectiveDescriptor& known) {
  using enum Parameter;
  int64_t elements = kNoAgreedSize;
  Word type = 0;
  const bool differs = invocation.Is(kTraitNeighbour) || invocation.Has(sendcounts);
  if (!invocation.Has(count) && !invocation.Has(recvcount) && !invocation.Has(recvcounts)) {
    elements = kNoSize;
  } else if (differs) {
    elements = kNoAgreedSize;
  } else if (invocation.Has(recvcounts)) {
    if (!invocation.Has(root)) {
      elements = InfoOf(invocation.op).large
                     ? SumOfCounts(PointerOf<int64_t>(invocation[recvcounts]), known.on)
                     : SumOfCounts(PointerOf<int32_t>(invocation[recvcounts]), known.on);
    }
    type = invocation[invocation.Has(op) ? datatype : recvtype];
  } else if (invocation.Has(count)) {
    elements = invocation.Count(count);
    type = invocation[datatype];
  } else {
    const bool sent = invocation.Has(root) && known.counts_sent;
    elements = sent ? invocation.Count(sendcount) : invocation.Count(recvcount);
    type = sent ? invocation[sendtype] : invocation[invocation.Has(op) ? datatype : recvtype];
  }
  if (elements != known.count) [[unlikely]]
    Resize(state, known, elements, type);
}

[[gnu::always_inline]] inline DescriptorKey KeyOfCollective(const Invocation& invocation) {
  using enum Parameter;
  const auto word = [&](Parameter name) __attribute__((always_inline)) {
    return invocation.Has(name) ? invocation[name] : 0;
  };
  DescriptorKey key =
      KeyOf(invocation, invocation.Has(comm) ? invocation[comm] : word(win),
            invocation.Has(datatype) ? invocation[datatype] : word(recvtype), IntOf(word(root)),
            invocation.Has(op) ? invocation[op] : word(sendtype));
  if (!invocation.Has(comm) && !invocation.Has(win))
    key.comm = reinterpret_cast<Word>(CommOf(invocation.Copy()));
  return key;
}

[[gnu::always_inline]] inline int Collective(Thread& thread, const Invocation& invocation) {
  using enum Parameter;
  CollectiveDescriptor* known = StateOf(thread).collectives.Find(KeyOfCollective(invocation));
  if (!VeryLikely(known != nullptr)) {
    if (invocation.is_usual) return RecordAgain(thread, invocation.Copy(), Collective);
    known = &DescribeCollective(thread, invocation.Copy());
  }
  UpdateSize(StateOf(thread), invocation, *known);
  PackedCall call = CallAt(*known->site.row, thread, invocation);
  abi::RingRecord& record = call.Begin();
  const uint32_t call_number = record.call;
  record = known->record;
  record.call = call_number;
  if (invocation.MayUseGpu()) MarkBuffers(thread, record, invocation.Copy());
  const uint64_t time = call.StartTime();
  abi::CommRow& row = *known->row;
  abi::CollectiveSiteRow& totals = *known->totals;
  StateOf(thread).overwritten = row.recent[row.collectives % abi::kRecentCollectives];
  StateOf(thread).last_at_site = totals.last;
  const uint64_t number =
      CountCollective(row, known->signature, known->digest, time, known->site.id);
  if (VeryLikely(known->on != nullptr)) abi::SetBytesAndExtra(record, known->record.size, number);
  if (!VeryLikely(totals.count != 0)) recorder::Store(totals.first, number);
  recorder::Store(totals.last, number);
  recorder::Add(totals.count, 1);
  call.EnterAt(time);
  if (invocation.Has(freed_comm) || invocation.Has(freed_win) || invocation.Has(freed_fh))
    ForgetFreed(invocation.Copy());
  const int result = invocation.Forward();
  if (!call.Return()) return result;
  const uint64_t duration = call.Duration();
  recorder::Add(known->totals->ticks, duration);
  if (!VeryLikely(duration <= known->totals->longest_ticks))
    recorder::Store(known->totals->longest_ticks, duration);
  if (!VeryLikely(result == 0)) return FinishFailedCollective(call.Copy(), *known, result);
  if (invocation.Is(kTraitNonblocking) && invocation.Has(recvbuf)) {
    if (Word handle = 0; TryReadPending(invocation.op, invocation[request], handle)) {
      SetDetails(NextRequest(StateOf(thread)), {number, invocation[recvbuf]});
      TrackRequest(thread, invocation.op, call.record(), handle);
    }
  } else if (invocation.Has(request) || invocation.Has(copy) || invocation.Has(newcomm) ||
             invocation.Has(intercomm) || invocation.Has(foreign) || invocation.Has(newwin) ||
             invocation.Has(newfh)) {
    AdoptResults(thread, invocation.Copy(), known->on);
  }
  call.Leave(known->record.size);
  return 0;
}

}  // namespace uctrace::agent::mpi
