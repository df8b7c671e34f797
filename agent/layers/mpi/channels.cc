#include "agent/layers/mpi/channels.h"

#include <span>

#include "agent/layers/mpi/gpu_buffers.h"
#include "agent/layers/mpi/thread_state.h"

namespace uctrace::agent::mpi {
namespace {

constexpr uint32_t kPeerCap = 1 << 18;
constexpr uint32_t kTagRows = 3072;
constexpr uint32_t kRowsAtOnce = 32;

[[gnu::always_inline]] inline void RetireTag(const Channel& channel, const abi::ChannelRow& row) {
  abi::PeerRow& all = *channel.all;
  all.flags |= row.flags | abi::kPeerHasRetired;
  const uint64_t tag = static_cast<uint32_t>(channel.tag);
  const uint64_t digest = DigestTag(channel.tag);
  recorder::Add(all.sent_tags.tags, row.sends * tag);
  recorder::Add(all.sent_tags.digests, row.sends * digest);
  recorder::Add(all.received_tags.tags, row.received * tag);
  recorder::Add(all.received_tags.digests, row.received * digest);
  *channel.link = channel.next;
  channel.next->link = channel.link;
}

}  // namespace

Channels::Channels(uint32_t slot)
    : peers_(abi::Table::kPeers, slot, kPeerCap), tag_rows_(segment, abi::Table::kChannels, slot) {
  chains_.fill(&end_);
}

abi::PeerRow* Channels::TryAddPeer(uint32_t comm, int32_t peer) {
  const uint64_t key = uint64_t{comm} << 32 | static_cast<uint32_t>(peer);
  abi::PeerRow* row = peers_.Find(key, 0);
  return row != nullptr ? row : peers_.TryAdd(key, 0, {0, comm, peer});
}

abi::PeerRow& Channels::WithPeer(uint32_t comm, int32_t peer) {
  if (peer == kNullPeer) return nobody_;
  if (abi::PeerRow* row = peers_.Find(uint64_t{comm} << 32 | static_cast<uint32_t>(peer), 0))
    return *row;
  if (peers_.IsDueToRetire()) RetireFreedComms();
  if (abi::PeerRow* row = TryAddPeer(comm, peer)) return *row;
  segment.CountDrop(Drop::kChannels);
  return nobody_;
}

void Channels::RetireFreedComms() {
  const KeptComms kept;
  for (Channel* channel = untagged_.next_in_turn; channel != &untagged_;
       channel = channel->next_in_turn) {
    if (channel->all != nullptr && kept.Lacks(channel->all->comm)) {
      const recorder::ScopedChange change(channel->tagged->sequence);
      RetireTag(*channel, *channel->tagged);
      channel->all = nullptr;
      channel->partner = no_channel.partner;
      channel->tagged->peer = kNoPeer;
    }
  }
  peers_.Retire(kept, [&](abi::PeerRow& row) {
    abi::PeerRow* freed = TryAddPeer(kFreedComms, row.peer);
    const recorder::ScopedChange change(row.sequence);
    row.peer = kNoPeer;
    if (freed == nullptr) return segment.CountDrop(Drop::kChannels);
    const recorder::ScopedChange sum_change(freed->sequence);
    freed->flags |= row.flags | abi::kPeerHasRetired;
    freed->sends += row.sends;
    freed->sent_bytes += row.sent_bytes;
    freed->posted += row.posted;
    freed->received += row.received;
    freed->received_bytes += row.received_bytes;
  });
}

[[gnu::always_inline]] inline Channel& Channels::Assign(Channel& idle, const uint64_t& partner,
                                                        int32_t tag, const uint32_t& salt,
                                                        abi::PeerRow& all) {
  abi::ChannelRow& row = *idle.tagged;
  recorder::Add(row.sequence, 1);
  recorder::OrderStores();
  if (Likely(idle.all != nullptr)) RetireTag(idle, row);
  std::memset(&row.sends, 0,
              offsetof(abi::ChannelRow, sequence) - offsetof(abi::ChannelRow, sends));
  std::memcpy(&row, reinterpret_cast<char*>(&all) + offsetof(abi::PeerRow, comm),
              offsetof(abi::ChannelRow, tag));  // `comm` and `peer`.
  row.tag = tag;
  row.flags = row.send_signature = row.receive_signature = 0;
  recorder::OrderStores();
  recorder::Add(row.sequence, 1);
  Channel*& chain = ChainOf(tag, salt);
  idle.all = &all;
  idle.partner = partner;
  idle.tag = tag;
  idle.link = &chain;
  idle.next = std::exchange(chain, &idle);
  idle.next->link = &idle.next;
  return idle;
}

// They come after `turn_`.
bool Channels::TryAddRows() {
  const bool has_room = tag_rows_.size() < kTagRows && tag_rows_.TryMakeRoom(kRowsAtOnce);
  Channel* fresh = has_room ? TryAllocate<Channel>(kRowsAtOnce) : nullptr;
  if (fresh == nullptr) return false;
  static constexpr auto kFreeRows = [] {
    std::array<abi::ChannelRow, kRowsAtOnce> rows{};
    rows.fill({.peer = kNoPeer});
    return rows;
  }();
  abi::ChannelRow* row = tag_rows_.TryAddAll(kFreeRows).row;
  for (Channel& channel : std::span(fresh, kRowsAtOnce)) {
    channel = {.tagged = row++};
    channel.next_in_turn = &channel + 1;
  }
  fresh[kRowsAtOnce - 1].next_in_turn = std::exchange(turn_->next_in_turn, fresh);
  return true;
}

[[gnu::noinline]] Channel& Channels::AddAny(uint64_t partner, int32_t tag, abi::PeerRow& all) {
  while (&all != &nobody_) {
    Channel& next = *turn_->next_in_turn;
    if (!next.used) return Assign(*(turn_ = &next), partner, tag, SaltOf(partner), all);
    if (&next == &untagged_ && TryAddRows()) continue;
    if (&next == turn_) break;  // There is no row at all.
    next.used = &next == &untagged_;
    turn_ = &next;
  }
  recorder::Store(all.flags, all.flags | abi::kPeerHasRetired);
  untagged_.all = &all;
  return untagged_;
}

[[gnu::noinline]] Channel& Channels::Add(const MessageDescriptor& known, int32_t tag) {
  Channel& next = *turn_->next_in_turn;
  if (!VeryLikely(!next.used) || !VeryLikely(known.totals != &nobody_))
    return AddAny(known.partner, tag, *known.totals);
  return Assign(*(turn_ = &next), known.partner, tag, known.salt, *known.totals);
}

Channel& Channels::AddAny(uint64_t partner, int32_t tag) {
  return AddAny(partner, tag, WithPeer(static_cast<uint32_t>(partner), abi::PeerIn(partner)));
}

void TakeBackSend(ThreadState& state, const abi::Record& send) {
  const Channel& channel = state.channels.Of(send.mpi);
  abi::PeerRow& all = *channel.all;
  abi::ChannelRow& row = *channel.tagged;
  const uint64_t bytes = send.bytes == kUnknownBytes ? 0 : send.bytes;
  if (IsOnCuda(send)) TakeBackGpuSend(state, send, row.sends);
  // On another thread's row, or a fresh one, a count goes below zero. Sums over rows stay right.
  recorder::Store(row.sends, row.sends - 1);
  recorder::Store(row.sent_bytes, row.sent_bytes - bytes);
  recorder::Store(all.sends, all.sends - 1);
  recorder::Store(all.sent_bytes, all.sent_bytes - bytes);
}

void TakeBackReceive(ThreadState& state, const abi::Record& receive, bool uncertain) {
  const Channel& channel = state.channels.Of(receive.mpi);
  abi::ChannelRow& row = *channel.tagged;
  recorder::Store(row.posted, row.posted - 1);
  recorder::Store(channel.all->posted, channel.all->posted - 1);
  if (uncertain) recorder::Store(row.flags, row.flags | abi::kChannelUncertain);
}

}  // namespace uctrace::agent::mpi
