// Sends and receives. They are the calls that programs make most, so each wrapper has its own copy.
#pragma once

#include "agent/mpi/channels.h"
#include "agent/mpi/invocation.h"
#include "agent/mpi/requests.h"
#include "agent/mpi/shortcuts.h"

namespace uctrace::agent::mpi {

// Ends a blocking receive. `record` is the ring's copy of it.
[[gnu::always_inline]] inline void FinishReceive(ThreadState& state, abi::ChannelRow& channel,
                                                 Word comm, Word status_at, int result,
                                                 abi::Record& record) {
  if (result != 0) [[unlikely]] {
    TakeBackReceive(channel, true);
    record.mpi.extra = std::exchange(record.bytes, kUnknownBytes);
    return;
  }
  const Status status = library.StatusAt(status_at);
  if (record.flags != 0) [[unlikely]]
    ResolveWildcards(comm, Status(status), record);
  CountReceived(state, channel, channel.posted, status.bytes, record);
}

[[gnu::always_inline]] inline void LeaveReceive(Call& call, abi::ChannelRow& channel, Word comm,
                                                Word status_at, int result) {
  call.Leave(
      result, [&](abi::Record & record) __attribute__((always_inline)) {
        record.mpi.duration = call.Duration();
        FinishReceive(*call.thread().mpi, channel, comm, status_at, result, record);
      });
}

// Ends MPI_Isend, MPI_Irecv and their kin.
void LeaveNonblocking(Call& call, Word comm, Word request_at, Word buffer, abi::ChannelRow& channel,
                      int result);

// Describes the call's message, and returns its channel. `peer` is `dest` or `source`.
[[gnu::always_inline]] inline abi::ChannelRow& AddressMessage(Thread& thread, Call& call,
                                                              const Invocation& invocation,
                                                              Parameter peer) {
  using enum Parameter;
  Route& route = call.site().route;
  Address(*thread.mpi, route,
          {invocation[comm], invocation[datatype], invocation.Int(peer), invocation.Int(tag)},
          invocation.Count(count), call.record());
  return *route.channel;
}

[[gnu::always_inline]] inline int Send(Thread& thread, const Invocation& invocation) {
  using enum Parameter;
  Call call(thread, invocation.op, invocation.return_address);
  abi::ChannelRow& channel = AddressMessage(thread, call, invocation, dest);
  CountSend(channel, call.record().bytes, call.site().id);
  if (cuda::IsDriverLoaded()) [[unlikely]]
    MarkSend(thread, call.record(), invocation[buf], invocation[datatype], channel.sends);
  recorder::Store(thread.row->send_progress, SendProgress::kUnknown);
  call.Enter(invocation.arguments);
  const int result = invocation.Forward();
  if (!call.Return()) [[unlikely]]
    return result;
  if (result != 0) [[unlikely]]
    TakeBackSend(*thread.mpi, channel, call.record());
  if (invocation.Is(kTraitNonblocking)) {
    LeaveNonblocking(call, invocation[comm], invocation[request], invocation[buf], channel, result);
  } else {
    Leave(call, result);
  }
  if (result == 0 && WentQuickly(thread, invocation))
    LearnShortcut(thread, call.site(), KeyOf(invocation));
  return result;
}

[[gnu::always_inline]] inline int Receive(Thread& thread, const Invocation& invocation) {
  using enum Parameter;
  Call call(thread, invocation.op, invocation.return_address);
  abi::ChannelRow& channel = AddressMessage(thread, call, invocation, source);
  recorder::Add(channel.posted, 1);
  if (cuda::IsDriverLoaded()) [[unlikely]]
    MarkBuffer(thread, call.record(), invocation[buf], invocation[datatype]);
  StatusBuffer own;
  if (!invocation.Is(kTraitNonblocking)) invocation.UseStatus(own);
  call.Enter(invocation.arguments);
  const int result = invocation.Forward();
  if (!call.Return()) [[unlikely]]
    return result;
  if (invocation.Is(kTraitNonblocking)) {
    if (result != 0) TakeBackReceive(channel, false);
    LeaveNonblocking(call, invocation[comm], invocation[request], invocation[buf], channel, result);
    return result;
  }
  LeaveReceive(call, channel, invocation[comm], invocation[status], result);
  if (result == 0 && WentQuickly(thread, invocation))
    LearnShortcut(thread, call.site(), KeyOf(invocation));
  return result;
}

}  // namespace uctrace::agent::mpi
