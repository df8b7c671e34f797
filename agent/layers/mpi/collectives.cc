#include "agent/layers/mpi/collectives.h"

#include <algorithm>

#include "agent/layers/mpi/comms.h"
#include "agent/layers/mpi/gpu_buffers.h"
#include "agent/layers/mpi/handlers.h"
#include "agent/layers/mpi/handles.h"
#include "agent/layers/mpi/requests.h"
#include "recorder/digest.h"

namespace uctrace::agent::mpi {
namespace {

using recorder::Mix;
using enum Parameter;

// Beyond so many, the further signatures of a site share one row.
constexpr uint32_t kMostMoreSignatures = 1024;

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

uint64_t KindOf(const abi::CollectiveSignature& signature) {
  return Mix(0, uint64_t{kOpDigests[signature.op]} << 32 | static_cast<uint32_t>(signature.root));
}

[[gnu::always_inline]] inline uint64_t DigestOfSignature(const abi::CollectiveSignature& signature,
                                                         uint64_t kind) {
  return Mix(Mix(kind, signature.bytes), static_cast<uint8_t>(signature.reduction));
}

uint64_t DigestOfSignature(const abi::CollectiveSignature& signature) {
  return DigestOfSignature(signature, KindOf(signature));
}

[[gnu::always_inline]] inline uint64_t PlaceOf(const CollectiveDescriptor& known) {
  return uint64_t{known.record.comm} << 32 | known.site.id;
}

// A site's first row is found without a digest, its row of mixed signatures with 1, and each other
// with its own.
abi::CollectiveSiteRow* SiteRowOf(ThreadState& state, const CollectiveDescriptor& known) {
  RowsByComm<abi::CollectiveSiteRow>& rows = state.collective_sites;
  const uint64_t place = PlaceOf(known);
  if (abi::CollectiveSiteRow* exact = rows.Find(place, known.digest)) return exact;
  abi::CollectiveSiteRow* first = rows.Find(place, 0);
  if (first != nullptr && DigestOfSignature(first->signature) == known.digest) return first;
  const bool mixed = first != nullptr && state.more_signatures >= kMostMoreSignatures;
  if (abi::CollectiveSiteRow* rest = mixed ? rows.Find(place, 1) : nullptr) return rest;
  if (rows.IsDueToRetire()) {
    rows.Retire(KeptComms(), [](abi::CollectiveSiteRow& row) { recorder::Store(row.count, 0); });
  }
  if (first != nullptr && !mixed) ++state.more_signatures;
  abi::CollectiveSiteRow fresh{known.signature, known.record.comm, known.site.id};
  if (mixed) fresh.signature = {known.signature.op, Reduction::kNone, 0, kNoPeer, kUnknownBytes};
  fresh.mixed = mixed ? 1 : 0;
  fresh.send_type = known.types[0];
  fresh.receive_type = known.types[1];
  return rows.TryAdd(place, first == nullptr ? 0 : mixed ? 1 : known.digest, fresh);
}

[[gnu::noinline]] void ResizeAny(ThreadState& state, CollectiveDescriptor& known, int64_t count,
                                 Word type) {
  const bool same_signature = known.own_size && known.count != kNotCountedYet;
  known.count = count;
  uint64_t bytes = kUnknownBytes;
  if (known.on == nullptr || count == kNoSize) {
    bytes = 0;
  } else if (count != kNoAgreedSize && (!known.on->is_inter() || known.own_size)) {
    if (count != 0 && known.type_size == kUnknownBytes) {
      const Datatype learned = DatatypeOf(type);
      known.type_size = learned.size;
      if (!known.has_two_types && learned.signature <= UINT8_MAX)
        known.signature.type = learned.signature;
    }
    bytes = BytesOf(count, known.type_size);
    if (!known.own_size) known.signature.bytes = bytes;
  }
  known.record.flags = 0;
  abi::SetBytes(known.record, bytes);
  const bool is_plain =
      !known.own_size && known.record.flags == 0 && bytes != 0 && known.on != nullptr;
  known.count_limit = is_plain ? abi::kMostBytes / known.type_size : 0;
  if (same_signature) return;
  known.kind = KindOf(known.signature);
  known.digest = DigestOfSignature(known.signature, known.kind);
  known.totals = known.on != nullptr ? SiteRowOf(state, known) : &state.uncounted_site;
  known.types = {};
  if (known.totals != nullptr && known.totals == state.collective_sites.Find(PlaceOf(known), 0)) {
    known.first_totals = known.totals;
    known.first_count = count;
  }
  if (known.totals != nullptr) return;
  segment.CountDrop(Drop::kCollectiveSites);
  known.totals = &state.uncounted_site;
  known.count = kNotCountedYet;
}

// Of a gather, scatter or MPI_Alltoall. MPI ignores the others, so their handles may be anything.
std::array<uint8_t, 2> TypesThatMatter(const Invocation& invocation, bool is_root) {
  if (invocation.Is(kTraitNeighbour) || (invocation.Has(sendcounts) && invocation.Has(recvcounts)))
    return {};
  const auto type_of = [&](bool matters, Parameter buffer, Parameter elements, Parameter type) {
    const bool in_place = invocation[buffer] == 1 || invocation[buffer] == ~Word{0};  // By ABI.
    const bool is_empty = invocation.Has(elements) && invocation.Count(elements) <= 0;
    const uint32_t id =
        matters && !in_place && !is_empty ? DatatypeOf(invocation[type]).signature : 0;
    return static_cast<uint8_t>(id <= UINT8_MAX ? id : 0);
  };
  return {type_of(is_root || !invocation.Is(kTraitFromRoot), sendbuf, sendcount, sendtype),
          type_of(is_root || !invocation.Is(kTraitToRoot), recvbuf, recvcount, recvtype)};
}

Word BufferOf(const Invocation& invocation) {
  for (const Parameter buffer : {recvbuf, buf, origin}) {
    if (invocation.Has(buffer)) return invocation[buffer];
  }
  return 0;
}

void TrackIfNonblocking(Thread& thread, const Invocation& invocation) {
  if (!invocation.Is(kTraitNonblocking)) return;
  TrackOtherRequest(thread, thread.row->packed_call, invocation[request],
                    {thread.LastCall().mpi.extra, BufferOf(invocation)});
}

// Members may start their persistent collectives in any order, so each one has a series of its own,
// which is stored like a communicator.
void TrackPersistent(Thread& thread, const Invocation& invocation, Comm& on) {
  Comm* series = AddSeries(on, InfoOf(PlainFormOf(invocation.op)).name);
  if (series == nullptr) return;
  series->repeated = on.row->recent[(on.row->collectives - 1) % abi::kRecentCollectives].signature;
  abi::RingRecord record = thread.row->packed_call;
  record.comm = series->row->comm;
  TrackOtherRequest(thread, record, invocation[request], {0, BufferOf(invocation), series});
}

}  // namespace

CollectiveDescriptor& DescribeCollective(Thread& thread, const Invocation& invocation) {
  CollectiveDescriptor& fresh = StateOf(thread).collectives.Claim(KeyOfCollective(invocation));
  Comm* on = CommOf(invocation);
  fresh.site = thread.SiteFor(invocation.op, invocation.return_address);
  fresh.on = on;
  fresh.row = on != nullptr ? on->row : &StateOf(thread).unknown_comm;
  abi::Record call{.op = IdOf(invocation.op), .site = fresh.site.id};
  call.mpi = {0, fresh.row->comm, kNoPeer, kNoTag};
  fresh.record = abi::PackMpi(call);
  fresh.signature = {IdOf(PlainFormOf(invocation.op)), Reduction::kNone, 0, kNoPeer, kUnknownBytes};
  fresh.own_size = invocation.Has(fh);
  fresh.type_size = kUnknownBytes;
  fresh.count = fresh.first_count = kNotCountedYet;
  if (on == nullptr) {
    segment.CountDrop(Drop::kCommunicators);
    Expire(fresh.key);
    return fresh;
  }
  const int32_t own_rank = segment.header().rank;
  if (invocation.Has(root)) {
    const int32_t given = invocation.Int(root);
    // On an intercommunicator, the root calls itself MPI_ROOT and its group passes MPI_PROC_NULL.
    const bool is_mpi_root = on->is_inter() && given < 0 && given != library.proc_null;
    call.mpi.peer = is_mpi_root ? own_rank : PeerOf(on, given);
    if (!on->is_inter()) fresh.signature.root = call.mpi.peer;
    fresh.counts_sent = (fresh.signature.root == own_rank) == invocation.Is(kTraitFromRoot);
  }
  if (invocation.Has(op) && call.mpi.peer != kNullPeer) {
    call.mpi.reduction = library.ReductionOf(invocation[op]);
    if (!on->is_inter()) fresh.signature.reduction = call.mpi.reduction;
  }
  fresh.has_two_types = invocation.Has(sendtype) && invocation.Has(recvtype);
  if (fresh.has_two_types && !on->is_inter())
    fresh.types = TypesThatMatter(invocation, fresh.signature.root == own_rank);
  fresh.record = abi::PackMpi(call);
  return fresh;
}

void Resize(ThreadState& state, CollectiveDescriptor& known, int64_t count, Word type) {
  if (static_cast<uint64_t>(count) >= known.count_limit)
    return ResizeAny(state, known, count, type);
  known.count = count;
  known.record.size = known.signature.bytes = count * known.type_size;
  known.digest = DigestOfSignature(known.signature, known.kind);
  known.totals = state.collective_sites.Find(PlaceOf(known), known.digest);
  if (known.totals != nullptr) return;
  known.totals = known.first_totals;
  if (known.first_count != count) ResizeAny(state, known, count, type);
}

int FinishFailedCollective(PackedCall call, const CollectiveDescriptor& known, int result) {
  abi::CommRow& row = *known.row;
  // MPI checks arguments before it communicates, so the other members still wait for this one.
  if (row.comm == call.record().comm && abi::OpOf(call.record()) != IdOf(Op::MPI_File_open) &&
      library.IsArgumentError(result)) {
    const ThreadState& state = StateOf(call.thread());
    const recorder::ScopedChange change(row.sequence);
    row.recent[--row.collectives % abi::kRecentCollectives] = state.overwritten;
    recorder::Store(known.totals->count, known.totals->count - 1);
    recorder::Store(known.totals->last, state.last_at_site);
  }
  call.LeaveFailed(result);
  return result;
}

void AdoptResults(Thread& thread, const Invocation& invocation, Comm* on) {
  const abi::Record call = thread.LastCall();
  AdoptResult(invocation, on, call.site);
  if (IsOnCuda(call) && invocation.Has(newwin))
    CountGpuWindow(StateOf(thread), call, library.HandleAt(invocation[newwin]));
  TrackIfNonblocking(thread, invocation);
  if (on != nullptr && invocation.Is(kTraitPersistent)) TrackPersistent(thread, invocation, *on);
}

uint64_t CountRepetition(Comm& series, const abi::Record& start) {
  return CountCollective(*series.row, series.repeated, DigestOfSignature(series.repeated),
                         start.time, start.site);
}

int MakeComm(Thread& thread, const Invocation& invocation) {
  Call call = Begin(thread, invocation);
  Comm* parent = NoteComm(call, invocation);
  return Run(call, invocation, [&] { AdoptResult(invocation, parent, call.site().id); });
}

int NameComm(Thread& thread, const Invocation& invocation) {
  Call call = Begin(thread, invocation);
  Comm* on = NoteComm(call, invocation);
  return Run(call, invocation, [&] {
    if (on != nullptr) SetName(*on, PointerOf<const char>(invocation[name]));
  });
}

// Formally it is collective, but neither MPI waits in it, and programs free in any order.
int FreeComm(Thread& thread, const Invocation& invocation) {
  Call call = Begin(thread, invocation);
  NoteComm(call, invocation);
  ForgetFreed(invocation);
  return Run(call, invocation, [] {});
}

// One process's access to a window or file.
int Access(Thread& thread, const Invocation& invocation) {
  Call call = Begin(thread, invocation);
  abi::Record& record = call.record();
  const Comm* on = NoteComm(call, invocation);
  if (invocation.Has(target)) record.mpi.peer = PeerOf(on, invocation.Int(target));
  if (invocation.Has(datatype)) record.bytes = ArgumentBytes(invocation, count, datatype);
  if (invocation.Has(op)) record.mpi.reduction = library.ReductionOf(invocation[op]);
  if (cuda::IsDriverLoaded()) MarkBuffers(thread, record, invocation);
  return Run(call, invocation, [&] { TrackIfNonblocking(thread, invocation); });
}

}  // namespace uctrace::agent::mpi
