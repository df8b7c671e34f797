// Sends, receives and probes. Programs make them most, so each wrapper has its own copy.
#pragma once

#include "agent/layers/mpi/gpu_buffers.h"
#include "agent/layers/mpi/handlers.h"
#include "agent/layers/mpi/handles.h"
#include "agent/layers/mpi/waits.h"

namespace uctrace::agent::mpi {

[[gnu::cold]] const MessageDescriptor& DescribeMessage(Thread& thread, Op op,
                                                       const void* return_address, Word comm,
                                                       Word datatype, int32_t peer);

// `datatype` is 0 for a call that is counted on no channel. The next look-up may change the result.
[[gnu::always_inline]] inline const MessageDescriptor& DescriptorOf(Thread& thread,
                                                                    const Invocation& invocation,
                                                                    Word datatype, int32_t peer) {
  const DescriptorKey key = KeyOf(invocation, invocation[Parameter::comm], datatype, peer);
  if (const MessageDescriptor* known = thread.mpi->messages.Find(key)) return *known;
  return DescribeMessage(thread, invocation.op, invocation.return_address, key.comm, key.datatype,
                         IntOf(key.rest));
}

// Fills all but the record's number and time. Returns its bytes, or 0 if they are unknown.
[[gnu::always_inline]] inline uint64_t Describe(abi::RingRecord& record,
                                                const MessageDescriptor& known, int64_t count,
                                                int32_t tag) {
  abi::SetHead(record, known.head);
  abi::SetPartner(record, known.partner);
  if (tag < 0) [[unlikely]] {
    if (tag == kMpiAnyTag) record.flags |= kFlagAnyTag;
    tag = tag == kMpiAnyTag ? kAnyTag : kNoTag;
  }
  record.tag = tag;
  record.span = 0;
  if (VeryLikely(static_cast<uint64_t>(count) < known.count_limit))
    return record.size = count * known.type_size;
  record.flags |= abi::kHasUnknownBytes;
  return record.size = 0;
}

// The send of the thread's current call. Returns its number in the channel.
[[gnu::always_inline]] inline uint64_t PostSend(Thread& thread, abi::RingRecord& record,
                                                const MessageDescriptor& known, int64_t count,
                                                int32_t tag) {
  Describe(record, known, count, tag);
  const Channel& channel = thread.mpi->channels.Of(known.partner, record.tag, *known.totals);
  recorder::Store(thread.row->send_state, 0);
  return CountSend(channel, record, record.size, known.signature);
}

// For a point-to-point call that has failed, whether or not it returns.
[[gnu::cold]] void TakeBackMessages(Thread& thread);

// After such a call has returned. It leaves the call, and returns `result`.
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
  const Status status = library.StatusAt(status_at);
  const Channel* channel = &posted_on;
  if (!Likely(posted.flags == 0) || !Likely(abi::IsInHostMemory(posted))) {
    uint64_t partner = known.partner;
    if ((posted.flags & kFlagAnySource) != 0 && Likely(known.on != nullptr))
      partner = abi::PartnerOf(posted.comm, known.on->peers->WorldRank(status.source));
    channel = state.channels.Find(partner, status.tag);
    if (channel == nullptr || (posted.flags & abi::kHasUnknownBytes) != 0 ||
        !abi::IsInHostMemory(posted)) {
      FinishUnusualReceive(state, record, posted_on, known, status_at);
      return status.bytes;
    }
    abi::SetPartner(record, partner);
    record.tag = status.tag;
  }
  CountReceived(*channel, status.bytes, known.signature);
  abi::SetBytesAndExtra(record, status.bytes, posted.size);
  return status.bytes;
}

[[gnu::always_inline]] inline int Send(Thread& thread, const Invocation& invocation) {
  using enum Parameter;
  const MessageDescriptor& known =
      DescriptorOf(thread, invocation, invocation[datatype], invocation.Int(dest));
  PackedCall call(thread, *known.site, invocation.arguments);
  const uint64_t number =
      PostSend(thread, call.Begin(), known, invocation.Count(count), invocation.Int(tag));
  if (cuda::IsDriverLoaded())
    MarkSend(thread, call.record(), invocation[buf], invocation[datatype], number);
  const bool blocks = !invocation.Is(kTraitNonblocking);
  if (!blocks) WatchNextRequest(thread);
  call.Enter();
  const int result = invocation.Forward();
  if (!call.Return()) return result;
  if (result != 0) return FinishFailedMessage(call.Copy(), result);
  const bool in_progress =
      !blocks && TrackRequest(thread, invocation.op, call.record(),
                              library.HandleAt(invocation[request]), {number, invocation[buf]});
  if (!blocks) thread.send_state = &thread.row->send_state;
  call.Leave(call.record().size, in_progress ? kFlagInProgress : 0);
  return 0;
}

[[gnu::always_inline]] inline int Receive(Thread& thread, const Invocation& invocation) {
  using enum Parameter;
  const MessageDescriptor& known =
      DescriptorOf(thread, invocation, invocation[datatype], invocation.Int(source));
  PackedCall call(thread, *known.site, invocation.arguments);
  abi::RingRecord& posted = call.Begin();
  Describe(posted, known, invocation.Count(count), invocation.Int(tag));
  const Channel& channel = thread.mpi->channels.Of(known.partner, posted.tag, *known.totals);
  const uint64_t number = CountPosted(channel);
  if (cuda::IsDriverLoaded()) MarkBuffer(thread, posted, invocation[buf], invocation[datatype]);
  StatusBuffer own;
  const bool blocks = !invocation.Is(kTraitNonblocking);
  if (blocks) invocation.UseStatus(own);
  call.Enter();
  const int result = invocation.Forward();
  if (!call.Return()) return result;
  if (result != 0) return FinishFailedMessage(call.Copy(), result);
  if (blocks) {
    call.Leave([&](abi::RingRecord & record) __attribute__((always_inline)) {
      return FinishReceive(*thread.mpi, record, posted, channel, known, invocation[status]);
    });
    return 0;
  }
  const bool in_progress =
      TrackRequest(thread, invocation.op, posted, library.HandleAt(invocation[request]),
                   {number, invocation[buf], known.on, known.signature});
  call.Leave(posted.size, in_progress ? kFlagInProgress : 0);
  return 0;
}

[[gnu::always_inline]] inline int SendReceive(Thread& thread, const Invocation& invocation) {
  using enum Parameter;
  const bool one_buffer = invocation.Has(count);
  const Parameter receive_buffer = one_buffer ? buf : recvbuf;
  const Parameter send_type = one_buffer ? datatype : sendtype;
  const Parameter receive_type = one_buffer ? datatype : recvtype;
  const MessageDescriptor& out =
      DescriptorOf(thread, invocation, invocation[send_type], invocation.Int(dest));
  PackedCall call(thread, *out.site, invocation.arguments);
  const uint64_t sent =
      PostSend(thread, call.Begin(), out, invocation.Count(one_buffer ? count : sendcount),
               invocation.Int(sendtag));
  const MessageDescriptor& in =
      DescriptorOf(thread, invocation, invocation[receive_type], invocation.Int(source));
  abi::RingRecord& posted = thread.row->packed_receive;
  posted.call = thread.calls;
  Describe(posted, in, invocation.Count(one_buffer ? count : recvcount), invocation.Int(recvtag));
  const Channel& channel = thread.mpi->channels.Of(in.partner, posted.tag, *in.totals);
  const uint64_t number = CountPosted(channel);
  if (cuda::IsDriverLoaded()) {
    MarkSend(thread, call.record(), invocation[one_buffer ? buf : sendbuf], invocation[send_type],
             sent);
    MarkBuffer(thread, posted, invocation[receive_buffer], invocation[receive_type]);
  }
  StatusBuffer own;
  const bool blocks = !invocation.Is(kTraitNonblocking);
  if (blocks) invocation.UseStatus(own);
  call.EnterAt(posted.time = thread.Now());
  const int result = invocation.Forward();
  if (!call.Return()) return result;
  if (result != 0) return FinishFailedMessage(call.Copy(), result);
  // The one request of a call that does not block stands for the receive.
  const bool in_progress =
      !blocks && TrackOtherRequest(thread, posted, invocation[request],
                                   {number, invocation[receive_buffer], in.on, in.signature});
  const uint16_t flags = in_progress ? kFlagInProgress : 0;
  thread.ring.Write([&](abi::RingRecord & record) __attribute__((always_inline)) {
    record = posted;
    if (blocks) FinishReceive(*thread.mpi, record, posted, channel, in, invocation[status]);
    record.flags |= kFlagPart | flags;
    record.span |= abi::PackDuration(call.Duration());
  });
  call.Leave(call.record().size, flags);
  return 0;
}

// No other receive can have the message now.
void NoteMatched(ThreadState& state, const abi::RingRecord& found, Word message);

// After the call has returned. It leaves the call.
[[gnu::always_inline]] inline void FinishProbe(PackedCall& call, const Invocation& invocation,
                                               Word status_at, int result) {
  if (result != 0) return call.Copy().LeaveFailed(result);
  call.Leave([&](abi::RingRecord & record) __attribute__((always_inline)) {
    const Status found = library.StatusAt(status_at);
    const int32_t peer = abi::PeerIn(abi::PartnerOf(call.record()));
    if (peer == kAnyPeer) {
      const Comm* on = FindComm(library.Handle(invocation[Parameter::comm]));
      abi::SetPartner(record, abi::PartnerOf(record.comm, PeerOf(on, found.source)));
    }
    if (peer != kNullPeer) record.tag = found.tag;
    abi::SetBytes(record, found.bytes);
    if (invocation.Is(kTraitMatched))
      NoteMatched(*call.thread().mpi, record, library.HandleAt(invocation[Parameter::message]));
    return record.size;
  });
}

[[gnu::always_inline]] inline int Probe(Thread& thread, const Invocation& invocation) {
  const MessageDescriptor& known =
      DescriptorOf(thread, invocation, 0, invocation.Int(Parameter::source));
  PackedCall call(thread, *known.site, invocation.arguments);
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
    FinishProbe(call, invocation, status_at, result);
  }
  return result;
}

}  // namespace uctrace::agent::mpi
