#include "agent/layers/mpi/point_to_point.h"

#include "agent/layers/mpi/handlers.h"

namespace uctrace::agent::mpi {
namespace {

using enum Parameter;

// The probe has counted the message on its channel.
void MarkMatched(Thread& thread, abi::RingRecord& posted, const Invocation& invocation,
                 const MatchedMessage& matched) {
  MarkBuffer(thread, posted, invocation[buf], invocation[datatype]);
  abi::Record taken = abi::Unpack(posted);
  if (!IsOnCuda(taken)) return;
  if (taken.mpi.peer == kUnknownPeer) return segment.CountDrop(Drop::kGpus);
  taken.bytes = matched.bytes;
  CountGpuReceive(StateOf(thread), taken, matched.number);
}

// Without a peer if no recent probe of this thread has found it.
MatchedMessage TakeMatched(ThreadState& state, Word handle) {
  for (uint32_t back = 1; back <= state.matched.size() && handle != 0; ++back) {
    MatchedMessage& matched = state.matched[(state.matched_count - back) % state.matched.size()];
    if (matched.handle == handle) return std::exchange(matched, {});
  }
  return {.partner = abi::PartnerOf(kNoComm, kUnknownPeer), .tag = kNoTag};
}

// For a call whose record is filled, and which makes a request.
int ForwardAndTrack(PackedCall& call, const Invocation& invocation, const RequestDetails& details) {
  call.Enter();
  const int result = invocation.Forward();
  if (!call.Return()) return result;
  if (result != 0) {
    call.LeaveFailed(result);
    return result;
  }
  const bool tracked =
      TrackOtherRequest(call.thread(), call.record(), invocation[request], details);
  call.Leave(call.record().size, tracked && !invocation.Is(kTraitPersistent) ? kFlagInProgress : 0);
  return 0;
}

abi::Record FailedReceive(abi::Record posted, int result) {
  posted.status = result;
  posted.mpi.extra = std::exchange(posted.bytes, kUnknownBytes);
  return posted;
}

}  // namespace

const MessageDescriptor& DescribeMessage(Thread& thread, Op call, const void* return_address,
                                         const DescriptorKey& key) {
  ThreadState& state = StateOf(thread);
  MessageDescriptor& fresh = state.messages.Claim(key);
  const Word type_handle = library.Handle(key.datatype);
  const bool counted = type_handle != 0;
  const Datatype type = counted ? DatatypeOf(type_handle) : Datatype{0};
  const bool sized = type.size != kUnknownBytes;
  fresh.signature = type.signature;
  fresh.type_size = sized ? type.size : 0;
  fresh.count_limit = !sized ? 1 : abi::kMostBytes / std::max<uint64_t>(type.size, 1) + 1;
  fresh.on = FindComm(library.Handle(key.comm));
  const Site site = thread.SiteFor(call, return_address);
  const uint32_t number = fresh.on == nullptr ? kNoComm : fresh.on->row->comm;
  const int32_t peer = PeerOf(fresh.on, static_cast<int32_t>(key.rank));
  if (counted) {
    const bool only =
        type.signature != 0 && (site.row->signature == 0 || site.row->signature == type.signature);
    recorder::Store(site.row->signature, only ? type.signature : abi::kSeveralSignatures);
  }
  fresh.site = site.row;
  fresh.head = abi::HeadOf(IdOf(call), peer == kAnyPeer ? kFlagAnySource : 0, site.id);
  fresh.partner = abi::PartnerOf(number, peer);
  fresh.salt = Channels::SaltOf(fresh.partner);
  fresh.totals = counted ? &state.channels.WithPeer(number, peer) : &state.channels.nobody();
  // One that loses something is not kept, so that each message counts as a drop.
  const bool is_lost = counted && peer != kNullPeer &&
                       (fresh.on == nullptr || fresh.totals == &state.channels.nobody());
  if (is_lost && fresh.on == nullptr) {
    segment.CountDrop(Drop::kCommunicators);
    segment.CountDrop(Drop::kChannelComms);
  }
  if (is_lost || fresh.on == nullptr || !sized) Expire(fresh.key);
  return fresh;
}

void TakeBackMessages(Thread& thread) {
  ThreadState& state = StateOf(thread);
  const abi::Record call = thread.LastCall();
  const OpInfo& info = kOps[call.op];
  if (info.Has(kTraitPersistent) || info.Has(kTraitMatched)) return;
  if (info.kind == OpKind::kSend) {
    TakeBackSend(state, call);
  } else if (info.kind == OpKind::kReceive) {
    TakeBackReceive(state, call, !info.Has(kTraitNonblocking));
  } else if (info.kind == OpKind::kSendReceive) {
    TakeBackReceive(state, abi::ReceiveOf(*thread.row), true);
    // Only UCP can say that the send went out.
    if (thread.row->send_state == 0) TakeBackSend(state, call);
  }
}

int FinishFailedMessage(PackedCall call, int result) {
  if (!call.Return()) return result;
  Thread& thread = call.thread();
  TakeBackMessages(thread);
  const OpInfo& info = kOps[thread.LastCall().op];
  if (info.kind == OpKind::kSendReceive) {
    abi::Record part = FailedReceive(abi::ReceiveOf(*thread.row), result);
    part.flags |= kFlagPart;
    part.mpi.duration = call.Duration();
    thread.Append(part);
  }
  if (info.kind == OpKind::kReceive && !info.Has(kTraitNonblocking)) {
    call.LeaveAs(FailedReceive(thread.LastCall(), result));
  } else {
    call.LeaveFailed(result);
  }
  return result;
}

void FinishUnusualReceive(ThreadState& state, abi::RingRecord& record, const Channel& posted,
                          const MessageDescriptor& known, Word status_at) {
  const Status outcome = library.StatusAt(status_at);
  const uint64_t number = posted.tagged->posted;
  abi::Record whole = abi::Unpack(record);
  whole.mpi.extra = std::exchange(whole.bytes, outcome.bytes);
  if (whole.mpi.peer == kAnyPeer) whole.mpi.peer = PeerOf(known.on, outcome.source);
  if (whole.mpi.peer != kNullPeer) whole.mpi.tag = outcome.tag;
  CountReceived(state.channels.Of(whole.mpi), outcome.bytes, known.signature);
  if (IsOnCuda(whole)) CountGpuReceive(state, whole, number);
  record = abi::PackMpi(whole);
}

void NoteMatched(ThreadState& state, const abi::RingRecord& found, Word handle) {
  const Channel& channel = state.channels.Of(abi::PartnerOf(found), found.tag);
  state.matched[state.matched_count++ % state.matched.size()] = {
      handle, abi::PartnerOf(found), found.tag, found.size, CountPosted(channel)};
  CountReceived(channel, found.size, 0);
}

int MakePersistent(Thread& thread, const Invocation& invocation) {
  const MessageDescriptor& known =
      DescriptorOf(thread, invocation, invocation[datatype],
                   invocation.Int(invocation.Has(dest) ? dest : source));
  PackedCall call = CallAt(*known.site, thread, invocation);
  Describe(call.Begin(), known, invocation.Count(count), invocation.Int(tag));
  if (invocation.MayUseGpu())
    MarkBuffer(thread, call.record(), invocation[buf], invocation[datatype]);
  return ForwardAndTrack(call, invocation, {0, invocation[buf], known.on, known.signature});
}

// Partitioned transfers match only each other, so they are counted on no channel.
int MakePartitioned(Thread& thread, const Invocation& invocation) {
  const uint64_t bytes =
      BytesOf(invocation.Int(partitions) * static_cast<int64_t>(invocation[partition_count]),
              TypeSize(invocation[datatype]));
  const MessageDescriptor& known =
      DescriptorOf(thread, invocation, 0, invocation.Int(invocation.Has(dest) ? dest : source));
  PackedCall call = CallAt(*known.site, thread, invocation);
  Describe(call.Begin(), known, 0, invocation.Int(tag));
  abi::SetBytes(call.record(), bytes);
  if (invocation.MayUseGpu())
    MarkBuffer(thread, call.record(), invocation[buf], invocation[datatype]);
  return ForwardAndTrack(call, invocation, {0, invocation[buf]});
}

int ReceiveMatched(Thread& thread, const Invocation& invocation) {
  ThreadState& state = StateOf(thread);
  const uint64_t bytes = BytesOf(invocation.Count(count), TypeSize(invocation[datatype]));
  const Site site = thread.SiteFor(invocation.op, invocation.return_address);
  PackedCall call = CallAt(*site.row, thread, invocation);
  call.BeginPlain(abi::HeadOf(IdOf(invocation.op), 0, site.id), 0);
  abi::RingRecord& posted = call.record();
  abi::SetBytes(posted, bytes);
  const MatchedMessage matched =
      TakeMatched(state, invocation[message] != 0 ? library.HandleAt(invocation[message]) : 0);
  abi::SetPartner(posted, matched.partner);
  posted.tag = matched.tag;
  if (invocation.MayUseGpu()) MarkMatched(thread, posted, invocation, matched);
  if (invocation.Is(kTraitNonblocking))
    return ForwardAndTrack(call, invocation, {0, invocation[buf]});
  StatusBuffer own;
  const Word status_at = invocation.UseStatus(own);
  call.Enter();
  const int result = invocation.Forward();
  if (!call.Return()) return result;
  abi::Record received = FailedReceive(thread.LastCall(), result);
  if (result == 0) received.bytes = library.StatusAt(status_at).bytes;
  call.LeaveAs(received);
  return result;
}

}  // namespace uctrace::agent::mpi
