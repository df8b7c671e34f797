// Calls on a whole communicator, window or file.
#include <algorithm>
#include <numeric>

#include "agent/mpi/comms.h"
#include "agent/mpi/gpu_buffers.h"
#include "agent/mpi/handlers.h"
#include "agent/mpi/handles.h"
#include "agent/mpi/requests.h"
#include "recorder/digest.h"

namespace uctrace::agent::mpi {
namespace {

using recorder::Mix;
using enum Parameter;

constexpr uint32_t kCollectiveSiteCap = 1024;

// Ranks may carry different builds of the agent, so an op counts by its name.
constexpr auto kOpDigests = [] {
  std::array<uint32_t, kOps.size()> digests{};
  for (size_t i = 0; i < kOps.size(); ++i) {
    digests[i] = static_cast<uint32_t>(recorder::DigestText(kOps[i].name));
  }
  return digests;
}();

uint64_t ArgumentBytes(const Invocation& invocation, Parameter elements, Parameter type) {
  const int64_t number = invocation.Has(elements) ? invocation.Count(elements) : 1;
  return number == 0 ? 0 : BytesOf(number, TypeSize(invocation[type]));
}

template <typename Integer>
int64_t Sum(Word array, int32_t size) {
  const auto* first = PointerOf<const Integer>(array);
  return std::accumulate(first, first + size, int64_t{0});
}

// The size that all members must agree on: that of one member's block, or of all blocks where each
// member names them all. It reads only arguments that are significant in this member, which leaves
// out those that MPI_IN_PLACE voids.
uint64_t AgreedBytes(const Invocation& invocation, const Comm& on, bool is_root) {
  if (on.is_inter() || invocation.Is(kTraitNeighbour) || invocation.Has(sendcounts)) {
    return kUnknownBytes;
  }
  if (invocation.Has(recvcounts)) {
    const Word counts = invocation[recvcounts];
    if (invocation.Has(root) || counts == 0 || on.members->size == 0) return kUnknownBytes;
    const int64_t total = InfoOf(invocation.op).large ? Sum<int64_t>(counts, on.members->size)
                                                      : Sum<int32_t>(counts, on.members->size);
    return total == 0
               ? 0
               : BytesOf(total, TypeSize(invocation[invocation.Has(op) ? datatype : recvtype]));
  }
  if (invocation.Has(count)) return ArgumentBytes(invocation, count, datatype);
  if (!invocation.Has(recvcount)) return kUnknownBytes;
  const bool sends = invocation.Has(root) && is_root == invocation.Is(kTraitFromRoot);
  return sends ? ArgumentBytes(invocation, sendcount, sendtype)
               : ArgumentBytes(invocation, recvcount, recvtype);
}

abi::CollectiveSignature Describe(const Invocation& invocation, const Comm& on,
                                  abi::Record& record) {
  abi::CollectiveSignature signature{IdOf(PlainFormOf(invocation.op)), Reduction::kNone, 0, kNoPeer,
                                     kUnknownBytes};
  const int32_t own_rank = segment.header().rank;
  if (invocation.Has(root)) {
    const int32_t given = invocation.Int(root);
    // On an intercommunicator, the root calls itself MPI_ROOT and its group passes MPI_PROC_NULL.
    const bool is_mpi_root = on.is_inter() && given < 0 && given != library.proc_null;
    record.mpi.peer = is_mpi_root ? own_rank : PeerOf(&on, given);
    if (!on.is_inter()) signature.root = record.mpi.peer;
  }
  if (invocation.Has(op) && record.mpi.peer != kNullPeer) {
    record.mpi.reduction = library.ReductionOf(invocation[op]);
    if (!on.is_inter()) signature.reduction = record.mpi.reduction;
  }
  if (invocation.Has(fh)) {  // Each member accesses as much as it likes.
    if (invocation.Has(count)) record.bytes = ArgumentBytes(invocation, count, datatype);
  } else if (invocation.Has(count) || invocation.Has(recvcount) || invocation.Has(recvcounts)) {
    record.bytes = signature.bytes = AgreedBytes(invocation, on, signature.root == own_rank);
  }
  return signature;
}

uint64_t DigestOf(const abi::CollectiveSignature& signature) {
  const uint64_t kind =
      uint64_t{kOpDigests[signature.op]} << 32 | static_cast<uint32_t>(signature.root);
  return Mix(Mix(Mix(0, kind), signature.bytes), static_cast<uint8_t>(signature.reduction));
}

const abi::CollectiveEntry& NewestOf(const abi::CommRow& row) {
  return row.recent[(row.collectives - 1) % abi::kRecentCollectives];
}

// Returns the collective's number.
uint64_t Count(abi::CommRow& row, const abi::CollectiveEntry& entry, uint64_t digest) {
  const uint64_t before = row.collectives;
  const uint32_t hash = before == 0 ? 0 : NewestOf(row).hash;
  const recorder::ScopedChange change(row.sequence);
  abi::CollectiveEntry& newest = row.recent[before % abi::kRecentCollectives];
  newest = entry;
  newest.hash = static_cast<uint32_t>(Mix(Mix(0, hash), digest));
  return row.collectives = before + 1;
}

abi::CollectiveSiteRow* CountAtSite(ThreadState& state, const abi::CollectiveSignature& signature,
                                    uint64_t digest, const abi::Record& record) {
  const uint64_t place = uint64_t{record.mpi.comm} << 32 | record.site;
  abi::CollectiveSiteRow* row = state.collective_sites.Find(place, digest);
  if (row == nullptr) {
    if (state.collective_rows.size() < ScaledCap(kCollectiveSiteCap) &&
        state.collective_sites.TryMakeRoom()) {
      const uint64_t number = record.mpi.extra;
      row = state.collective_rows.TryAdd({signature, record.mpi.comm, record.site, number, number})
                .row;
    }
    if (row == nullptr) {
      segment.CountDrop(Drop::kCollectiveSites);
      return nullptr;
    }
    state.collective_sites.Add(place, digest, row);
  }
  recorder::Add(row->count, 1);
  return row;
}

Word BufferOf(const Invocation& invocation) {
  for (const Parameter buffer : {recvbuf, buf, origin}) {
    if (invocation.Has(buffer)) return invocation[buffer];
  }
  return 0;
}

// MPI checks arguments before it communicates, so the other members still wait for this collective.
// `overwritten` is the entry that it has replaced.
void TakeBack(abi::CommRow& row, const abi::CollectiveEntry& overwritten,
              abi::CollectiveSiteRow* totals, uint64_t last_at_site) {
  const recorder::ScopedChange change(row.sequence);
  row.recent[--row.collectives % abi::kRecentCollectives] = overwritten;
  if (totals == nullptr) return;
  recorder::Store(totals->count, totals->count - 1);
  recorder::Store(totals->last, last_at_site);
}

void TrackIfNonblocking(Call& call, const Invocation& invocation) {
  if (invocation.Is(kTraitNonblocking)) {
    TrackRequest(call, library.HandleAt(invocation[request]), call.record().mpi.extra, nullptr,
                 BufferOf(invocation));
  }
}

// Members may start their persistent collectives in any order, so each one has a series of its own,
// which is stored like a communicator.
void TrackPersistent(Call& call, const Invocation& invocation, Comm& on) {
  const abi::CollectiveEntry& made = NewestOf(*on.row);
  Comm* series = AddSeries(on, InfoOf(PlainFormOf(invocation.op)).name);
  if (series == nullptr) return;
  series->repeated = made.signature;
  abi::Record record = call.record();
  record.mpi.comm = series->row->comm;
  TrackMessage(call.thread(), record, library.HandleAt(invocation[request]), 0, series,
               BufferOf(invocation));
}

}  // namespace

uint64_t CountRepetition(Comm& series, const abi::Record& start) {
  return Count(*series.row, {series.repeated, start.time, start.site}, DigestOf(series.repeated));
}

int Collective(Thread& thread, const Invocation& invocation) {
  Call call(thread, invocation.op, invocation.return_address);
  abi::Record& record = call.record();
  Comm* on = NoteComm(call, invocation);
  abi::CollectiveSiteRow* totals = nullptr;
  abi::CollectiveEntry overwritten{};
  uint64_t last_at_site = 0;
  if (on != nullptr) {
    const abi::CollectiveSignature signature = Describe(invocation, *on, record);
    const uint64_t digest = DigestOf(signature);
    if (cuda::IsDriverLoaded()) MarkBuffers(call, invocation);
    record.time = thread.Now();
    overwritten = on->row->recent[on->row->collectives % abi::kRecentCollectives];
    record.mpi.extra = Count(*on->row, {signature, record.time, record.site}, digest);
    totals = CountAtSite(*thread.mpi, signature, digest, record);
    if (totals != nullptr) {
      if (totals->count == 1) recorder::Store(totals->first, record.mpi.extra);
      last_at_site = totals->last;
      recorder::Store(totals->last, record.mpi.extra);
    }
    call.EnterAt(invocation.arguments, record.time);
  } else {
    segment.CountDrop(Drop::kCommunicators);
    if (cuda::IsDriverLoaded()) MarkBuffers(call, invocation);
    call.Enter(invocation.arguments);
  }
  const uint32_t number = record.mpi.comm;
  ForgetFreed(invocation);
  const int result = invocation.Forward();
  if (!call.Return()) return result;
  if (totals != nullptr) {
    recorder::Add(totals->ticks, call.Duration());
    recorder::Store(totals->longest_ticks, std::max(totals->longest_ticks, call.Duration()));
  }
  if (result == 0) {
    AdoptResult(invocation, on, record.site);
    if (IsOnCuda(record) && invocation.Has(newwin)) {
      CountGpuWindow(*thread.mpi, record, library.HandleAt(invocation[newwin]));
    }
    TrackIfNonblocking(call, invocation);
    if (on != nullptr && invocation.Is(kTraitPersistent)) TrackPersistent(call, invocation, *on);
  } else if (on != nullptr && on->row->comm == number && invocation.op != Op::MPI_File_open &&
             library.IsArgumentError(result)) {
    TakeBack(*on->row, overwritten, totals, last_at_site);
  }
  Leave(call, result);
  return result;
}

int MakeComm(Thread& thread, const Invocation& invocation) {
  Call call(thread, invocation.op, invocation.return_address);
  Comm* parent = NoteComm(call, invocation);
  return Run(call, invocation, [&] { AdoptResult(invocation, parent, call.site().id); });
}

int NameComm(Thread& thread, const Invocation& invocation) {
  Call call(thread, invocation.op, invocation.return_address);
  Comm* on = NoteComm(call, invocation);
  return Run(call, invocation, [&] {
    if (on != nullptr) SetName(*on, PointerOf<const char>(invocation[name]));
  });
}

// Formally it is collective, but neither MPI waits in it, and programs free in any order.
int FreeComm(Thread& thread, const Invocation& invocation) {
  Call call(thread, invocation.op, invocation.return_address);
  NoteComm(call, invocation);
  ForgetFreed(invocation);
  return Run(call, invocation, [] {});
}

// One process's access to a window or file.
int Access(Thread& thread, const Invocation& invocation) {
  Call call(thread, invocation.op, invocation.return_address);
  abi::Record& record = call.record();
  const Comm* on = NoteComm(call, invocation);
  if (invocation.Has(target)) record.mpi.peer = PeerOf(on, invocation.Int(target));
  if (invocation.Has(datatype)) record.bytes = ArgumentBytes(invocation, count, datatype);
  if (invocation.Has(op)) record.mpi.reduction = library.ReductionOf(invocation[op]);
  if (cuda::IsDriverLoaded()) MarkBuffers(call, invocation);
  return Run(call, invocation, [&] { TrackIfNonblocking(call, invocation); });
}

}  // namespace uctrace::agent::mpi
