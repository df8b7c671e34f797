#include "agent/mpi/point_to_point.h"

#include "agent/mpi/handlers.h"
#include "agent/mpi/polls.h"

namespace uctrace::agent::mpi {
namespace {

using enum Parameter;

Comm* WildcardComm(const abi::Record& record, Word handle) {
  return record.mpi.peer == kAnyPeer ? FindComm(library.Handle(handle)) : nullptr;
}

void LeaveWithRequest(Call& call, int result, bool in_progress) {
  call.Leave(result, [&](abi::Record& record) {
    record.mpi.duration = call.Duration();
    if (in_progress) record.flags |= kFlagInProgress;
  });
}

// The probe has counted the message on its channel.
void MarkMatched(Thread& thread, abi::Record& posted, const Invocation& invocation) {
  MarkBuffer(thread, posted, invocation[buf], invocation[datatype]);
  if (!IsOnCuda(posted)) return;
  if (posted.mpi.peer == kUnknownPeer) return segment.CountDrop(Drop::kGpus);
  ThreadState& state = *thread.mpi;
  abi::Record taken = posted;
  taken.bytes = state.matched_bytes;
  CountGpuReceive(state, taken, state.matched_number);
}

}  // namespace

void LeaveNonblocking(Call& call, Word comm_handle, Word request_at, Word buffer,
                      abi::ChannelRow& channel, int result) {
  const abi::Record& record = call.record();
  const bool sends = kOps[record.op].kind == OpKind::kSend;
  const bool in_progress = result == 0 && TrackRequest(call, library.HandleAt(request_at),
                                                       sends ? channel.sends : channel.posted,
                                                       WildcardComm(record, comm_handle), buffer);
  LeaveWithRequest(call, result, in_progress);
}

int MakePersistent(Thread& thread, const Invocation& invocation) {
  Call call(thread, invocation.op, invocation.return_address);
  AddressMessage(thread, call, invocation, invocation.Has(dest) ? dest : source);
  if (cuda::IsDriverLoaded())
    MarkBuffer(thread, call.record(), invocation[buf], invocation[datatype]);
  return Run(call, invocation, [&] {
    TrackRequest(call, library.HandleAt(invocation[request]), 0,
                 WildcardComm(call.record(), invocation[comm]), invocation[buf]);
  });
}

// Partitioned transfers match only each other, so they are counted on no channel.
int MakePartitioned(Thread& thread, const Invocation& invocation) {
  Call call(thread, invocation.op, invocation.return_address);
  abi::Record& record = call.record();
  Address(*thread.mpi, call.site().route,
          {invocation[comm], 0, invocation.Int(invocation.Has(dest) ? dest : source),
           invocation.Int(tag)},
          0, record);
  record.bytes =
      BytesOf(invocation.Int(partitions) * static_cast<int64_t>(invocation[partition_count]),
              TypeSize(invocation[datatype]));
  if (cuda::IsDriverLoaded()) MarkBuffer(thread, record, invocation[buf], invocation[datatype]);
  return Run(call, invocation, [&] {
    TrackRequest(call, library.HandleAt(invocation[request]), 0, nullptr, invocation[buf]);
  });
}

int SendReceive(Thread& thread, const Invocation& invocation) {
  Call call(thread, invocation.op, invocation.return_address);
  ThreadState& state = *thread.mpi;
  const bool one_buffer = invocation.Has(count);
  abi::Record& receive = thread.row->receive;
  receive = call.record();
  Address(state, call.site().route,
          {invocation[comm], invocation[one_buffer ? datatype : sendtype], invocation.Int(dest),
           invocation.Int(sendtag)},
          invocation.Count(one_buffer ? count : sendcount), call.record());
  Address(state, state.receive_route,
          {invocation[comm], invocation[one_buffer ? datatype : recvtype], invocation.Int(source),
           invocation.Int(recvtag)},
          invocation.Count(one_buffer ? count : recvcount), receive);
  abi::ChannelRow& out = *call.site().route.channel;
  abi::ChannelRow& in = *state.receive_route.channel;
  CountSend(out, call.record().bytes, call.site().id);
  recorder::Add(in.posted, 1);
  if (cuda::IsDriverLoaded()) [[unlikely]] {
    MarkSend(thread, call.record(), invocation[one_buffer ? buf : sendbuf],
             invocation[one_buffer ? datatype : sendtype], out.sends);
    MarkBuffer(thread, receive, invocation[one_buffer ? buf : recvbuf],
               invocation[one_buffer ? datatype : recvtype]);
  }
  recorder::Store(thread.row->send_progress, SendProgress::kUnknown);
  StatusBuffer own;
  const bool blocks = !invocation.Is(kTraitNonblocking);
  const Word status_at = blocks ? invocation.UseStatus(own) : 0;
  receive.time = thread.Now();
  call.EnterAt(invocation.arguments, receive.time);
  const int result = invocation.Forward();
  if (!call.Return()) return result;
  abi::Record part = receive;
  bool in_progress = false;
  if (blocks || result != 0) {
    FinishReceive(state, in, invocation[comm], status_at, result, part);
  } else {
    // The one request stands for the receive.
    in_progress = TrackMessage(thread, receive, library.HandleAt(invocation[request]), in.posted,
                               WildcardComm(receive, invocation[comm]),
                               invocation[one_buffer ? buf : recvbuf]);
    if (in_progress) part.flags |= kFlagInProgress;
  }
  part.flags |= kFlagPart;
  part.status = result;
  part.mpi.duration = call.Duration();
  // After an error, only UCP can say that the send went out.
  if (result != 0 && thread.row->send_progress == SendProgress::kUnknown) {
    TakeBackSend(state, out, call.record());
  }
  thread.ring.Append(part);
  LeaveWithRequest(call, result, in_progress);
  return result;
}

void FinishProbe(Call& call, const Invocation& invocation, Word status_at, int result) {
  ThreadState& state = *call.thread().mpi;
  call.Leave(result, [&](abi::Record& record) {
    record.mpi.duration = call.Duration();
    if (result != 0) return;
    const Status found = library.StatusAt(status_at);
    ResolveWildcards(invocation[comm], found, record);
    record.bytes = found.bytes;
    if (!invocation.Is(kTraitMatched)) return;
    // No other receive can have the message now.
    abi::ChannelRow& channel = ChannelFor(state, record.mpi.comm, record.mpi.peer, record.mpi.tag);
    recorder::Add(channel.posted, 1);
    recorder::Add(channel.received, 1);
    recorder::Add(channel.received_bytes, found.bytes);
    state.matched_message = library.HandleAt(invocation[message]);
    state.matched = record.mpi;
    state.matched_bytes = found.bytes;
    state.matched_number = channel.posted;
  });
}

int Probe(Thread& thread, const Invocation& invocation) {
  Call call(thread, invocation.op, invocation.return_address);
  ThreadState& state = *thread.mpi;
  Address(state, call.site().route,
          {invocation[comm], 0, invocation.Int(source), invocation.Int(tag)}, 0, call.record());
  StatusBuffer own;
  const Word status_at = invocation.UseStatus(own);
  const bool polls = invocation.Is(kTraitPoll);
  if (polls) {
    call.EnterPoll(invocation.arguments);
  } else {
    call.Enter(invocation.arguments);
  }
  const int result = invocation.Forward();
  if (polls && result == 0 && FoundNothing(invocation)) {
    LeaveKnown(call, invocation, true);
  } else if (polls ? call.ReturnFromPoll() : call.Return()) {
    FinishProbe(call, invocation, status_at, result);
  }
  return result;
}

int ReceiveMatched(Thread& thread, const Invocation& invocation) {
  Call call(thread, invocation.op, invocation.return_address);
  ThreadState& state = *thread.mpi;
  abi::Record& posted = call.record();
  posted.bytes = BytesOf(invocation.Count(count), TypeSize(invocation[datatype]));
  posted.mpi.peer = kUnknownPeer;
  if (invocation[message] != 0 &&
      library.HandleAt(invocation[message]) == std::exchange(state.matched_message, 0)) {
    posted.mpi = {0, state.matched.comm, state.matched.peer, state.matched.tag};
  }
  if (cuda::IsDriverLoaded()) MarkMatched(thread, posted, invocation);
  const bool blocks = !invocation.Is(kTraitNonblocking);
  StatusBuffer own;
  const Word status_at = blocks ? invocation.UseStatus(own) : 0;
  call.Enter(invocation.arguments);
  const int result = invocation.Forward();
  if (!call.Return()) return result;
  if (!blocks) {
    LeaveWithRequest(call, result,
                     result == 0 && TrackRequest(call, library.HandleAt(invocation[request]), 0,
                                                 nullptr, invocation[buf]));
    return result;
  }
  call.Leave(result, [&](abi::Record& record) {
    record.mpi.duration = call.Duration();
    record.mpi.extra = record.bytes;
    record.bytes = result == 0 ? library.StatusAt(status_at).bytes : kUnknownBytes;
  });
  return result;
}

}  // namespace uctrace::agent::mpi
