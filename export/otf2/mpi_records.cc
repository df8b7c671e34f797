#include "export/otf2/mpi_records.h"

#include "model/text.h"

namespace uctrace::exports::otf2 {
namespace {

using model::Event;

// A request that the program frees never completes, so the oldest are forgotten.
constexpr size_t kMostRequests = 1 << 18;

uint64_t BytesOf(const Event& event) { return event.bytes == kUnknownBytes ? 0 : event.bytes; }

bool MakesRequest(const model::Op& op) {
  return op.Has(kTraitNonblocking) || op.Has(kTraitPersistent);
}

// Only a call that did its work gets records. A persistent request does it when it is started.
bool Acts(const Item& item) {
  const Event& event = item.event;
  return event.status == 0 && !event.Has(kFlagUnfinished) && !event.Has(kFlagPollRun) &&
         (event.Has(kFlagPart) || !item.op->Has(kTraitPersistent));
}

bool PostsAReceive(const Item& item) {
  const OpKind kind = item.op->kind;
  return item.event.Has(kFlagInProgress) && item.event.peer != kNullPeer &&
         !item.op->Has(kTraitMatched) &&
         (kind == OpKind::kReceive || (kind == OpKind::kSendReceive && !item.IsCall()));
}

}  // namespace

void MpiRecords::Begin(Location& at, const Item& item, const CallClass& call) {
  if (item.end == MessageEnd::kSend) return Send(at, item);
  if (!Acts(item)) return;
  const OpKind kind = item.op->kind;
  if (PostsAReceive(item)) at.Write(OTF2_EvtWriter_MpiIrecvRequest, OpenRequest(item.event));
  if (call.collective) BeginCollective(at, item, call);
  if (call.io) BeginFileAccess(at, item, call);
  if (kind == OpKind::kPut || kind == OpKind::kGet || call.atomic) AccessWindow(at, item, call);
}

void MpiRecords::End(Location& at, const Item& item, const CallClass& call) {
  if (item.end == MessageEnd::kReceive) return Receive(at, item.event, std::nullopt);
  if (!Acts(item) || MakesRequest(*item.op)) return;
  if (call.completes_rma) CompleteAccesses(at, item.event);
  if (call.collective) EndCollective(at, item, call);
  if (call.io) EndFileAccess(at, item.event, CloseRequest(item.event));
}

void MpiRecords::Complete(Location& at, const Item& completion, const CallClass& call) {
  const Event& event = completion.event;
  const std::optional<uint64_t> request = CloseRequest(event);
  if (completion.end == MessageEnd::kReceive) return Receive(at, event, request);
  if (!request) return;
  if (call.io) return EndFileAccess(at, event, request);
  if (event.Has(kFlagCancelled)) return at.Write(OTF2_EvtWriter_MpiRequestCancelled, *request);
  if (completion.op->kind == OpKind::kSend) {
    return at.Write(OTF2_EvtWriter_MpiIsendComplete, *request);
  }
  if (const auto what = call.collective ? CollectiveOf(completion, call) : std::nullopt) {
    at.Write(OTF2_EvtWriter_NonBlockingCollectiveComplete, *call.collective, what->comm, what->root,
             what->sent, what->received, *request);
  }
}

MpiRecords::RequestKey MpiRecords::KeyOf(const Event& event) {
  return {event.call, event.site, event.comm, event.Has(kFlagAnySource) ? kAnyPeer : event.peer,
          event.Has(kFlagAnyTag) ? kAnyTag : event.tag};
}

uint64_t MpiRecords::OpenRequest(const Event& event) {
  if (requests_.size() == kMostRequests) requests_.erase(requests_.begin());
  return requests_.emplace(KeyOf(event), ++last_id_)->second;
}

std::optional<uint64_t> MpiRecords::CloseRequest(const Event& completion) {
  const RequestKey key = KeyOf(completion);
  const auto oldest = requests_.lower_bound(key);
  if (oldest == requests_.end() || oldest->first != key) return std::nullopt;
  return requests_.extract(oldest).mapped();
}

std::optional<MpiRecords::Envelope> MpiRecords::EnvelopeOf(const Event& event) {
  if (event.peer < 0) return std::nullopt;
  const std::optional<Communicator> known = comms_.Find(index_, event.comm);
  const Communicator comm = known ? *known : comms_.Unknown();
  const std::optional<uint32_t> peer = PlaceOf(event.peer, comm.peers);
  if (!peer) return std::nullopt;
  ++placed_;
  return Envelope{*peer, comm.ref};
}

void MpiRecords::Send(Location& at, const Item& item) {
  const Event& event = item.event;
  const std::optional<Envelope> to = EnvelopeOf(event);
  if (!to) return;
  if (!MakesRequest(*item.op)) {
    return at.Write(OTF2_EvtWriter_MpiSend, to->peer, to->comm, event.tag, BytesOf(event));
  }
  // No completion follows a send that was over at once, or that of an MPI_Isendrecv.
  const bool completes_later = item.op->kind == OpKind::kSend && event.Has(kFlagInProgress);
  const uint64_t request = completes_later ? OpenRequest(event) : ++last_id_;
  at.Write(OTF2_EvtWriter_MpiIsend, to->peer, to->comm, event.tag, BytesOf(event), request);
  if (!completes_later && !event.Has(kFlagUnfinished)) {
    at.Write(OTF2_EvtWriter_MpiIsendComplete, request);
  }
}

// A receive whose posting is in a gap looks like a blocking one.
void MpiRecords::Receive(Location& at, const Event& event, std::optional<uint64_t> request) {
  const std::optional<Envelope> from = EnvelopeOf(event);
  if (!from) return;
  if (request) {
    at.Write(OTF2_EvtWriter_MpiIrecv, from->peer, from->comm, event.tag, BytesOf(event), *request);
  } else {
    at.Write(OTF2_EvtWriter_MpiRecv, from->peer, from->comm, event.tag, BytesOf(event));
  }
}

std::optional<MpiRecords::Collective> MpiRecords::CollectiveOf(const Item& item,
                                                               const CallClass& call) {
  const Event& event = item.event;
  uint32_t number = event.comm;
  if (item.op->Has(kTraitPersistent)) {  // Its repetitions have a row below the communicator's.
    const model::Comm* series = model::FindComm(process_, number);
    number = series != nullptr ? series->parent : kNoComm;
  }
  const std::optional<Communicator> comm = comms_.Find(index_, number);
  const auto own = comm ? PlaceOf(process_.rank, comm->own) : std::nullopt;
  if (!own) return std::nullopt;
  const bool is_root = event.peer == process_.rank;
  uint32_t root = PlaceOf(event.peer, comm->peers).value_or(OTF2_COLLECTIVE_ROOT_NONE);
  if (comm->inter && is_root) root = OTF2_COLLECTIVE_ROOT_SELF;
  if (comm->inter && event.peer == kNullPeer) root = OTF2_COLLECTIVE_ROOT_THIS_GROUP;
  uint32_t members = 0;
  for (const model::RankRange& range : comm->own) members += range.count;
  return Collective{comm->ref, root,
                    BytesOf(event) * CountBlocks(call.sent, members, *own, is_root),
                    BytesOf(event) * CountBlocks(call.received, members, *own, is_root)};
}

void MpiRecords::BeginCollective(Location& at, const Item& item, const CallClass& call) {
  if (call.on_window) {
    if (comms_.Window(index_, item.event.comm)) at.Write(OTF2_EvtWriter_RmaCollectiveBegin);
  } else if (!CollectiveOf(item, call)) {
    return;
  } else if (MakesRequest(*item.op)) {
    at.Write(OTF2_EvtWriter_NonBlockingCollectiveRequest, OpenRequest(item.event));
  } else {
    at.Write(OTF2_EvtWriter_MpiCollectiveBegin);
  }
}

void MpiRecords::EndCollective(Location& at, const Item& item, const CallClass& call) {
  if (call.on_window) {
    if (const auto window = comms_.Window(index_, item.event.comm)) {
      at.Write(OTF2_EvtWriter_RmaCollectiveEnd, *call.collective,
               OTF2_RMA_SYNC_LEVEL_PROCESS | OTF2_RMA_SYNC_LEVEL_MEMORY, *window,
               OTF2_COLLECTIVE_ROOT_NONE, 0, 0);
    }
  } else if (const auto what = CollectiveOf(item, call)) {
    at.Write(OTF2_EvtWriter_MpiCollectiveEnd, *call.collective, what->comm, what->root, what->sent,
             what->received);
  }
}

void MpiRecords::AccessWindow(Location& at, const Item& item, const CallClass& call) {
  const Event& event = item.event;
  const auto window = comms_.Window(index_, event.comm);
  const auto target =
      window ? PlaceOf(event.peer, model::FindComm(process_, event.comm)->members) : std::nullopt;
  if (!target) return;
  uint64_t& id = accesses_[{event.comm, event.peer}];
  if (id == 0) id = ++last_id_;
  const uint64_t bytes = BytesOf(event);
  if (call.atomic) {
    const bool fetches = *call.atomic != OTF2_RMA_ATOMIC_TYPE_ACCUMULATE;
    at.Write(OTF2_EvtWriter_RmaAtomic, *window, *target, *call.atomic, bytes, fetches ? bytes : 0,
             id);
  } else {
    at.Write(item.op->kind == OpKind::kPut ? OTF2_EvtWriter_RmaPut : OTF2_EvtWriter_RmaGet, *window,
             *target, bytes, id);
  }
}

// A call that names no target completes those to all.
void MpiRecords::CompleteAccesses(Location& at, const Event& event) {
  auto access = accesses_.lower_bound({event.comm, event.peer});
  while (access != accesses_.end() && access->first.first == event.comm &&
         (event.peer == kNoPeer || access->first.second == event.peer)) {
    at.Write(OTF2_EvtWriter_RmaOpCompleteBlocking, *comms_.Window(index_, event.comm),
             access->second);
    access = accesses_.erase(access);
  }
}

void MpiRecords::BeginFileAccess(Location& at, const Item& item, const CallClass& call) {
  const auto file = comms_.File(index_, item.event.comm);
  if (!file) return;
  const bool blocks = !MakesRequest(*item.op);
  OTF2_IoOperationFlag flags = blocks ? 0 : OTF2_IO_OPERATION_FLAG_NON_BLOCKING;
  if (item.op->kind == OpKind::kCollective) flags |= OTF2_IO_OPERATION_FLAG_COLLECTIVE;
  const uint64_t id = OpenRequest(item.event);
  at.Write(OTF2_EvtWriter_IoOperationBegin, *file, *call.io, flags, BytesOf(item.event), id);
  if (!blocks) at.Write(OTF2_EvtWriter_IoOperationIssued, *file, id);
}

// Only the size that was asked for is recorded.
void MpiRecords::EndFileAccess(Location& at, const Event& event, std::optional<uint64_t> request) {
  if (!request) return;
  at.Write(OTF2_EvtWriter_IoOperationComplete, *comms_.File(index_, event.comm), BytesOf(event),
           *request);
}

}  // namespace uctrace::exports::otf2
