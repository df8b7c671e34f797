// Sends, receives and probes. Programs make them most, so each wrapper has its own copy.
#pragma once

#include "agent/layers/mpi/gpu_buffers.h"
#include "agent/layers/mpi/handlers.h"
#include "agent/layers/mpi/handles.h"
#include "agent/layers/mpi/waits.h"

namespace uctrace::agent::mpi {

[[gnu::cold]] const MessageDescriptor& DescribeMessage(Thread& thread, Op op,
                                                       const void* return_address,
                                                       const DescriptorKey& key);

// `datatype` is 0 for a call that is counted on no channel. The next look-up may change the result.
[[gnu::always_inline]] inline const MessageDescriptor& DescriptorOf(Thread& thread,
                                                                    const Invocation& invocation,
                                                                    Word datatype, int32_t peer) {
  const DescriptorKey key = KeyOf(invocation, invocation[Parameter::comm], datatype, peer);
  if (const MessageDescriptor* known = StateOf(thread).messages.Find(key)) return *known;
  return DescribeMessage(thread, invocation.op, invocation.return_address,
                         {key.site, key.rank, key.comm, key.datatype});
}

// The same for a call's first look-up. Null if it needs RecordAgain.
[[gnu::always_inline]] inline const MessageDescriptor* FirstDescriptorOf(
    Thread& thread, const Invocation& invocation, Word datatype, int32_t peer) {
  if (!invocation.is_usual) return &DescriptorOf(thread, invocation, datatype, peer);
  return StateOf(thread).messages.Find(
      KeyOf(invocation, invocation[Parameter::comm], datatype, peer));
}

// Fills all but the record's number and time. Returns its bytes, or kUnknownBytes.
[[gnu::always_inline]] inline uint64_t Describe(abi::RingRecord& record,
                                                const MessageDescriptor& known, int64_t count,
                                                int32_t tag) {
  abi::SetHead(record, known.head);
  record.span = 0;
  if (!Likely(tag >= 0)) {
    if (tag == library.any_tag) record.flags |= kFlagAnyTag;
    tag = tag == library.any_tag ? kAnyTag : kNoTag;
  }
  uint64_t bytes = kUnknownBytes;
  if (VeryLikely(static_cast<uint64_t>(count) < known.count_limit)) {
    bytes = record.size = count * known.type_size;
  } else {
    record.flags |= abi::kHasUnknownBytes;
    record.size = 0;
  }
  asm("" : "+r"(tag));  // Else each use of it gets a copy of the branch above.
  abi::SetPartner(record, known.partner);
  record.tag = tag;
  return bytes;
}

// Begins the call. Returns the send's number in its channel.
[[gnu::always_inline]] inline uint64_t BeginSend(PackedCall& call, const MessageDescriptor& known,
                                                 int64_t count, int32_t tag) {
  abi::RingRecord& record = call.Begin();
  const uint64_t bytes = Describe(record, known, count, tag);
  call.row().send_state = 0;
  Channels& channels = StateOf(call.thread()).channels;
  if (const Channel* channel = channels.Find(abi::PartnerOf(record), record.tag, known.salt);
      VeryLikely(channel != nullptr))
    return CountSend(*channel, record, bytes, known.signature);
  const Channel& added = channels.Add(known, record.tag);
  return CountSend(added, record, abi::BytesIn(record), known.signature);
}

// For a point-to-point call that has failed, whether or not it returns.
[[gnu::cold]] void TakeBackMessages(Thread& thread);

// Instead of Return, for one that has returned. It leaves the call, and returns `result`.
[[gnu::cold]] int FinishFailedMessage(PackedCall call, int result);

// Makes `record`, a blocking receive's as it was posted, that of what it has received.
[[gnu::cold]] void FinishUnusualReceive(ThreadState& state, abi::RingRecord& record,
                                        const Channel& posted, const MessageDescriptor& known,
                                        Word status_at);

// The same for any. Returns the bytes to count.
[[gnu::always_inline]] inline uint64_t FinishReceive(ThreadState& state, abi::RingRecord& record,
                                                     const abi::RingRecord& posted,
                                                     const Channel& posted_on,
                                                     const MessageDescriptor& known,
                                                     Word status_at) {
  const Channel* channel = &posted_on;
  if (!Likely(posted.flags == 0) || !Likely(abi::IsInHostMemory(posted))) {
    const Status status = library.StatusAt(status_at);
    uint64_t partner = known.partner;
    if ((posted.flags & kFlagAnySource) != 0 && Likely(known.on != nullptr))
      partner = abi::PartnerOf(posted.comm, known.on->peers->WorldRank(status.source));
    channel = state.channels.Find(partner, status.tag);
    if (channel == nullptr || (posted.flags & abi::kHasUnknownBytes) != 0 ||
        !abi::IsInHostMemory(posted)) {
      FinishUnusualReceive(state, record, posted_on, known, status_at);
      return library.StatusAt(status_at).bytes;
    }
    abi::SetPartner(record, partner);
    record.tag = status.tag;
  }
  const uint64_t bytes = library.StatusAt(status_at).bytes;
  CountReceived(*channel, bytes, known.signature);
  abi::SetBytesAndExtra(record, bytes, posted.size);
  return bytes;
}

[[gnu::always_inline]] inline int Send(Thread& thread, const Invocation& invocation) {
  using enum Parameter;
  const MessageDescriptor* found =
      FirstDescriptorOf(thread, invocation, invocation[datatype], invocation.Int(dest));
  if (!VeryLikely(found != nullptr)) return RecordAgain(thread, invocation.Copy(), Send);
  const MessageDescriptor& known = *found;
  PackedCall call = CallAt(*known.site, thread, invocation);
  const uint64_t number = BeginSend(call, known, invocation.Count(count), invocation.Int(tag));
  if (invocation.MayUseGpu())
    MarkSend(thread, call.record(), invocation[buf], invocation[datatype], number);
  const bool blocks = !invocation.Is(kTraitNonblocking);
  call.Enter();
  const int result = invocation.Forward();
  if (!VeryLikely(result == 0)) return FinishFailedMessage(call.Copy(), result);
  if (!call.Return()) return 0;
  bool in_progress = false;
  if (Word handle = 0; !blocks && TryReadPending(invocation.op, invocation[request], handle)) {
    Request& next = NextRequest(StateOf(thread));
    SetDetails(next, {number, invocation[buf]});
    in_progress = TrackRequest(thread, invocation.op, call.record(), handle);
  }
  call.LeaveStarted(in_progress);
  return 0;
}

[[gnu::always_inline]] inline int Receive(Thread& thread, const Invocation& invocation) {
  using enum Parameter;
  const MessageDescriptor* found =
      FirstDescriptorOf(thread, invocation, invocation[datatype], invocation.Int(source));
  if (!VeryLikely(found != nullptr)) return RecordAgain(thread, invocation.Copy(), Receive);
  const MessageDescriptor& known = *found;
  PackedCall call = CallAt(*known.site, thread, invocation);
  abi::RingRecord& posted = call.Begin();
  Describe(posted, known, invocation.Count(count), invocation.Int(tag));
  Channel& channel = StateOf(thread).channels.Of(abi::PartnerOf(posted), posted.tag, known);
  if (invocation.MayUseGpu()) MarkBuffer(thread, posted, invocation[buf], invocation[datatype]);
  StatusBuffer own;
  const bool blocks = !invocation.Is(kTraitNonblocking);
  if (blocks) {
    CountPosted(channel);
    invocation.UseStatus(own);
  } else {
    Request& next = NextRequest(StateOf(thread));
    SetDetails(next, {CountPosted(channel), invocation[buf], known.on, known.signature, &channel});
  }
  call.Enter();
  const int result = invocation.Forward();
  if (!VeryLikely(result == 0)) return FinishFailedMessage(call.Copy(), result);
  if (!call.Return()) return 0;
  if (blocks) {
    call.Leave([&](abi::RingRecord & record) __attribute__((always_inline)) {
      return FinishReceive(StateOf(thread), record, posted, channel, known, invocation[status]);
    });
    return 0;
  }
  Word handle = 0;
  call.LeaveStarted(TryReadPending(invocation.op, invocation[request], handle) &&
                    TrackRequest(thread, invocation.op, posted, handle));
  return 0;
}

[[gnu::always_inline]] inline int SendReceive(Thread& thread, const Invocation& invocation) {
  using enum Parameter;
  const bool one_buffer = invocation.Has(count);
  const Parameter receive_buffer = one_buffer ? buf : recvbuf;
  const Parameter send_type = one_buffer ? datatype : sendtype;
  const Parameter receive_type = one_buffer ? datatype : recvtype;
  const MessageDescriptor* found =
      FirstDescriptorOf(thread, invocation, invocation[send_type], invocation.Int(dest));
  if (!VeryLikely(found != nullptr)) return RecordAgain(thread, invocation.Copy(), SendReceive);
  const MessageDescriptor& out = *found;
  PackedCall call = CallAt(*out.site, thread, invocation);
  const uint64_t sent = BeginSend(call, out, invocation.Count(one_buffer ? count : sendcount),
                                  invocation.Int(sendtag));
  const MessageDescriptor& in =
      DescriptorOf(thread, invocation, invocation[receive_type], invocation.Int(source));
  abi::RingRecord& posted = thread.row->packed_receive;
  posted.call = thread.calls();
  Describe(posted, in, invocation.Count(one_buffer ? count : recvcount), invocation.Int(recvtag));
  const Channel& channel = StateOf(thread).channels.Of(in.partner, posted.tag, in);
  const uint64_t number = CountPosted(channel);
  if (invocation.MayUseGpu()) {
    MarkSend(thread, call.record(), invocation[one_buffer ? buf : sendbuf], invocation[send_type],
             sent);
    MarkBuffer(thread, posted, invocation[receive_buffer], invocation[receive_type]);
  }
  StatusBuffer own;
  const bool blocks = !invocation.Is(kTraitNonblocking);
  if (blocks) invocation.UseStatus(own);
  call.EnterAt(posted.time = call.StartTime());
  const int result = invocation.Forward();
  if (!VeryLikely(result == 0)) return FinishFailedMessage(call.Copy(), result);
  if (!call.Return()) return 0;
  // The one request of a call that does not block stands for the receive.
  const bool in_progress =
      !blocks && TrackOtherRequest(thread, posted, invocation[request],
                                   {number, invocation[receive_buffer], in.on, in.signature});
  const uint16_t flags = in_progress ? kFlagInProgress : 0;
  thread.ring.Write([&](abi::RingRecord & record) __attribute__((always_inline)) {
    abi::CopyWithFlags(record, posted, kFlagPart | flags);
    if (blocks) FinishReceive(StateOf(thread), record, posted, channel, in, invocation[status]);
    abi::SetDuration(record, call.Duration());
  });
  call.Leave(call.record().size, flags);
  return 0;
}

// No other receive can have the message now.
void NoteMatched(ThreadState& state, const abi::RingRecord& found, Word message);

// After the call has returned. It leaves the call.
[[gnu::always_inline]] inline void FinishProbe(PackedCall& call, const Invocation& invocation,
                                               const MessageDescriptor& known, Word status_at,
                                               int result) {
  if (result != 0) return call.Copy().LeaveFailed(result);
  call.Leave([&](abi::RingRecord & record) __attribute__((always_inline)) {
    const Status found = library.StatusAt(status_at);
    const int32_t peer = abi::PeerIn(abi::PartnerOf(call.record()));
    if (peer == kAnyPeer)
      abi::SetPartner(record, abi::PartnerOf(record.comm, PeerOf(known.on, found.source)));
    if (peer != kNullPeer) record.tag = found.tag;
    abi::SetBytes(record, found.bytes);
    if (invocation.Is(kTraitMatched))
      NoteMatched(StateOf(call.thread()), record, library.HandleAt(invocation[Parameter::message]));
    return record.size;
  });
}

[[gnu::always_inline]] inline int Probe(Thread& thread, const Invocation& invocation) {
  const MessageDescriptor* found =
      FirstDescriptorOf(thread, invocation, 0, invocation.Int(Parameter::source));
  if (!VeryLikely(found != nullptr)) return RecordAgain(thread, invocation.Copy(), Probe);
  const MessageDescriptor& known = *found;
  PackedCall call = CallAt(*known.site, thread, invocation);
  Describe(call.Begin(), known, 0, invocation.Int(Parameter::tag));
  StatusBuffer own;
  const Word status_at = invocation.UseStatus(own);
  const bool polls = invocation.Is(kTraitPoll);
  if (polls) {
    call.EnterPoll();
  } else {
    call.Enter();
  }
  const int result = invocation.Forward();
  if (polls && result == 0 && FoundNothing(invocation)) {
    LeaveKnown(call.Copy(), invocation.Copy());
  } else if (polls ? call.ReturnFromPoll() : call.Return()) {
    FinishProbe(call, invocation, known, status_at, result);
  }
  return result;
}

}  // namespace uctrace::agent::mpi
