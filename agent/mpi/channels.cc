#include "agent/mpi/channels.h"

#include "agent/mpi/comms.h"

namespace uctrace::agent::mpi {
namespace {

// Rows that merge tags may go on to the second cap, and those per peer alone have none.
constexpr uint32_t kTaggedCap = 3072;
constexpr uint32_t kMergedCap = 4096;

abi::ChannelRow* FindOrAdd(ThreadState& state, const abi::ChannelRow& key, uint32_t cap) {
  const uint64_t place = uint64_t{key.comm} << 32 | static_cast<uint32_t>(key.peer);
  const auto tag = static_cast<uint32_t>(key.tag);
  abi::ChannelRow* row = state.channels.Find(place, tag);
  if (row == nullptr && (cap == 0 || state.channel_rows.size() < ScaledCap(cap)) &&
      state.channels.TryMakeRoom() && (row = state.channel_rows.TryAdd(key).row)) {
    state.channels.Add(place, tag, row);
  }
  return row;
}

}  // namespace

abi::ChannelRow& ChannelFor(ThreadState& state, uint32_t comm, int32_t peer, int32_t tag) {
  if (peer == kNullPeer) return state.no_channel;
  if (comm == kNoComm) {
    segment.CountDrop(Drop::kCommunicators);
  } else if (abi::ChannelRow* exact = FindOrAdd(state, {comm, peer, tag}, kTaggedCap)) {
    return *exact;
  } else if (abi::ChannelRow* merged = FindOrAdd(state, {comm, peer, kMergedTags}, kMergedCap)) {
    segment.CountDrop(Drop::kChannelTags);
    return *merged;
  }
  abi::ChannelRow* row = FindOrAdd(state, {kNoComm, peer, kMergedTags}, 0);
  segment.CountDrop(row != nullptr ? Drop::kChannelComms : Drop::kChannels);
  return row != nullptr ? *row : state.no_channel;
}

void ResolveRoute(ThreadState& state, Route& route, const Envelope& envelope) {
  const uint64_t epoch = handle_epoch.load(std::memory_order_relaxed);
  const bool is_probe = envelope.datatype == 0;
  if (route.type_handle != envelope.datatype || route.epoch != epoch) {
    route.type_size = is_probe ? 0 : TypeSize(envelope.datatype);
  }
  const Comm* comm = FindComm(library.Handle(envelope.comm));
  route.comm_handle = envelope.comm;
  route.type_handle = envelope.datatype;
  route.peer_and_tag = PeerAndTag(envelope);
  route.comm = comm == nullptr ? kNoComm : comm->row->comm;
  route.peer = PeerOf(comm, envelope.peer);
  route.tag = envelope.tag >= 0 ? envelope.tag : envelope.tag == kMpiAnyTag ? kAnyTag : kNoTag;
  route.flags =
      (route.peer == kAnyPeer ? kFlagAnySource : 0) | (route.tag == kAnyTag ? kFlagAnyTag : 0);
  route.channel =
      is_probe ? &state.no_channel : &ChannelFor(state, route.comm, route.peer, route.tag);
  // A route that loses something is not kept, so that each message counts as a drop.
  const bool exact = is_probe || route.peer == kNullPeer ||
                     (route.channel != &state.no_channel && route.channel->tag != kMergedTags);
  route.epoch = comm != nullptr && exact ? epoch : 0;
}

void TakeBackSend(ThreadState& state, abi::ChannelRow& channel, const abi::Record& send) {
  const uint64_t bytes = send.bytes;
  if (IsOnCuda(send)) TakeBackGpuSend(state, send, channel.sends);
  recorder::Store(channel.sends, channel.sends - 1);
  if (bytes != kUnknownBytes) recorder::Store(channel.sent_bytes, channel.sent_bytes - bytes);
}

void TakeBackReceive(abi::ChannelRow& channel, bool uncertain) {
  recorder::Store(channel.posted, channel.posted - 1);
  if (uncertain) recorder::Store(channel.flags, channel.flags | abi::kChannelUncertain);
}

void ResolveWildcards(Word comm, const Status& status, abi::Record& record) {
  if (record.mpi.peer == kNullPeer) return;
  if (record.mpi.peer == kAnyPeer) {
    record.mpi.peer = PeerOf(FindComm(library.Handle(comm)), status.source);
  }
  record.mpi.tag = status.tag;
}

}  // namespace uctrace::agent::mpi
