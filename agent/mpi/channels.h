// Point-to-point totals by communicator, peer and tag.
#pragma once

#include <cstdint>

#include "agent/mpi/gpu_buffers.h"
#include "agent/mpi/handles.h"
#include "agent/mpi/thread_state.h"

namespace uctrace::agent::mpi {

// The thread's row for these, or for the nearest coarser key that has room.
abi::ChannelRow& ChannelFor(ThreadState& state, uint32_t comm, int32_t peer, int32_t tag);

// A point-to-point call's arguments, as the application gave them.
struct Envelope {
  Word comm;
  Word datatype;  // 0 for a probe, which is not counted on a channel.
  int32_t peer;
  int32_t tag;
};

void ResolveRoute(ThreadState& state, Route& route, const Envelope& envelope);

[[gnu::always_inline]] inline uint64_t PeerAndTag(const Envelope& envelope) {
  return uint64_t{static_cast<uint32_t>(envelope.peer)} << 32 | static_cast<uint32_t>(envelope.tag);
}

// Brings the route up to date, and describes the message in the record.
[[gnu::always_inline]] inline void Address(ThreadState& state, Route& route,
                                           const Envelope& envelope, int64_t count,
                                           abi::Record& record) {
  if (route.comm_handle != envelope.comm || route.type_handle != envelope.datatype ||
      route.peer_and_tag != PeerAndTag(envelope) ||
      route.epoch != handle_epoch.load(std::memory_order_relaxed)) [[unlikely]] {
    ResolveRoute(state, route, Envelope(envelope));
  }
  record.flags = route.flags;
  record.bytes = BytesOf(count, route.type_size);
  record.mpi.comm = route.comm;
  record.mpi.peer = route.peer;
  record.mpi.tag = route.tag;
}

// For a size that the channel has had before.
[[gnu::always_inline]] inline void CountRepeatedSend(abi::ChannelRow& channel, uint64_t bytes,
                                                     uint32_t site) {
  recorder::Add(channel.sends, 1);
  recorder::Store(channel.last_send_site, site);
  recorder::Store(channel.last_send_bytes, bytes);
  if (bytes != kUnknownBytes) [[likely]]
    recorder::Add(channel.sent_bytes, bytes);
}

[[gnu::always_inline]] inline void CountSend(abi::ChannelRow& channel, uint64_t bytes,
                                             uint32_t site) {
  CountRepeatedSend(channel, bytes, site);
  if (bytes > channel.largest_send_bytes && bytes != kUnknownBytes) [[unlikely]] {
    recorder::Store(channel.largest_send_site, site);
    recorder::Store(channel.largest_send_bytes, bytes);
  }
}

// For a send that failed or was cancelled.
void TakeBackSend(ThreadState& state, abi::ChannelRow& channel, const abi::Record& send);

// For a receive that ended, and may or may not have taken a message.
void TakeBackReceive(abi::ChannelRow& channel, bool uncertain);

// The actual source and tag of a wildcard receive on this communicator handle.
void ResolveWildcards(Word comm, const Status& status, abi::Record& record);

// Counts a finished receive, whose record has its actual source and tag, and notes its size.
// `posted` is the thread's own row for the receive's arguments, and `number` its place there.
[[gnu::always_inline]] inline void CountReceived(ThreadState& state, abi::ChannelRow& posted,
                                                 const uint64_t& number, uint64_t bytes,
                                                 abi::Record& record) {
  record.mpi.extra = record.bytes;
  record.bytes = bytes;
  abi::ChannelRow& actual =
      (record.flags & (kFlagAnySource | kFlagAnyTag)) == 0
          ? posted
          : ChannelFor(state, record.mpi.comm, record.mpi.peer, record.mpi.tag);
  recorder::Add(actual.received, 1);
  recorder::Add(actual.received_bytes, bytes);
  if (IsOnCuda(record)) [[unlikely]]
    CountGpuReceive(state, record, number);
}

}  // namespace uctrace::agent::mpi
