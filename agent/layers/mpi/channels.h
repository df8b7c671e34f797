// A thread's point-to-point totals: by communicator and peer for good, and by tag for recent tags.
#pragma once

#include "agent/layers/mpi/descriptors.h"
#include "agent/layers/mpi/rows_by_comm.h"
#include "recorder/packing.h"

namespace uctrace::agent::mpi {

// A recent tag, with the two rows that count its messages.
struct Channel {
  abi::PeerRow* all = nullptr;  // Null while it is free.
  abi::ChannelRow* tagged = nullptr;
  uint64_t partner = UINT64_MAX;  // So that no message is taken for one of a free channel.
  int32_t tag = 0;
  bool used = false;  // Since its last turn.
  Channel* next = nullptr;
  Channel** link = nullptr;  // What points to it.
  Channel* next_in_turn = nullptr;

  [[gnu::always_inline]] bool Is(uint64_t other_partner, int32_t other_tag) const {
    return VeryLikely(tag == other_tag) && VeryLikely(partner == other_partner);
  }
};

inline constinit Channel no_channel;

// A channel stays its tag's until the next tag is asked for but one.
class Channels {
 public:
  explicit Channels(uint32_t slot);

  // The row stays this peer's until a communicator is freed and another peer is asked for.
  abi::PeerRow& WithPeer(uint32_t comm, int32_t peer);

  // The partner's part of a channel's hash. `partner` is abi::PartnerOf a communicator and a peer.
  [[gnu::always_inline]] static uint32_t SaltOf(uint64_t partner) {
    return partner * 0x2545f4914f6cdd1d >> 32;
  }

  // Null unless the tag is recent.
  [[gnu::always_inline]] Channel* Find(uint64_t partner, int32_t tag, uint32_t salt) {
    Channel* known = ChainOf(tag, salt);
    while (!known->Is(partner, tag)) {
      if (known == &end_) return nullptr;
      known = known->next;
    }
    known->used = true;
    return known;
  }

  [[gnu::always_inline]] Channel* Find(uint64_t partner, int32_t tag) {
    return Find(partner, tag, SaltOf(partner));
  }

  // The same where it is probably `guess`, which is no other thread's.
  [[gnu::always_inline]] Channel* Find(uint64_t partner, int32_t tag, Channel& guess) {
    if (!guess.Is(partner, tag)) return Find(partner, tag);
    guess.used = true;
    return &guess;
  }

  // `partner` is the descriptor's.
  [[gnu::always_inline]] Channel& Of(uint64_t partner, int32_t tag,
                                     const MessageDescriptor& message) {
    Channel* known = Find(partner, tag, message.salt);
    return VeryLikely(known != nullptr) ? *known : Add(message, tag);
  }

  [[gnu::always_inline]] Channel& Of(uint64_t partner, int32_t tag) {
    Channel* known = Find(partner, tag);
    return Likely(known != nullptr) ? *known : AddAny(partner, tag);
  }

  Channel& Of(const abi::MpiFields& fields) {
    return Of(abi::PartnerOf(fields.comm, fields.peer), fields.tag);
  }

  // For a tag that Find has not found.
  Channel& Add(const MessageDescriptor& known, int32_t tag);

  // For MPI_PROC_NULL, and for what is counted nowhere.
  abi::PeerRow& nobody() { return nobody_; }

 private:
  static constexpr int kChainBits = 12;

  [[gnu::always_inline]] Channel*& ChainOf(int32_t tag, uint32_t salt) {
    return chains_[(static_cast<uint32_t>(tag) * 0x9e3779b9 + salt) >> (32 - kChainBits)];
  }

  abi::PeerRow* TryAddPeer(uint32_t comm, int32_t peer);
  void RetireFreedComms();
  bool TryAddRows();
  Channel& AddAny(uint64_t partner, int32_t tag);
  Channel& AddAny(uint64_t partner, int32_t tag, abi::PeerRow& all);
  Channel& Assign(Channel& idle, const uint64_t& partner, int32_t tag, const uint32_t& salt,
                  abi::PeerRow& all);

  RowsByComm<abi::PeerRow> peers_;
  // They form a circle, in which the one after `turn_` is retired next. `untagged_` is in it too.
  // It always seems used, and new rows come before it while there may be more.
  Channel* turn_ = &untagged_;
  recorder::TableWriter<abi::ChannelRow> tag_rows_;
  abi::PeerRow nobody_{};
  abi::ChannelRow no_tag_{};
  Channel untagged_{.all = &nobody_, .tagged = &no_tag_, .used = true, .next_in_turn = &untagged_};
  Channel end_;  // Of every chain.
  std::array<Channel*, 1 << kChainBits> chains_;
};

// `send` is the record of the call that starts it. Returns its number in the channel.
[[gnu::always_inline]] inline uint64_t CountSend(const Channel& channel,
                                                 const abi::RingRecord& send, uint64_t bytes,
                                                 uint32_t signature) {
  abi::PeerRow& all = *channel.all;
  abi::ChannelRow& row = *channel.tagged;
  recorder::Store(row.last_send_bytes, bytes);
  if (bytes > row.largest_send_bytes) {
    if (VeryLikely(bytes != kUnknownBytes)) {
      recorder::Store(row.largest_send_site, send.site);
      recorder::Store(row.largest_send_bytes, bytes);
    } else {
      bytes = 0;
    }
  }
  recorder::Add(all.sends, 1);
  recorder::Add(all.sent_bytes, bytes);
  recorder::Store(row.last_send_call, send.call);
  recorder::Store(row.last_send_site, send.site);
  recorder::Store(row.send_signature, signature);
  recorder::Add(row.sends, 1);
  recorder::Add(row.sent_bytes, bytes);
  return row.sends;
}

[[gnu::always_inline]] inline uint64_t CountPosted(const Channel& channel) {
  abi::ChannelRow& row = *channel.tagged;
  recorder::Add(channel.all->posted, 1);
  recorder::Add(row.posted, 1);
  return row.posted;
}

[[gnu::always_inline]] inline void CountReceived(const Channel& channel, uint64_t bytes,
                                                 uint32_t signature) {
  abi::PeerRow& all = *channel.all;
  abi::ChannelRow& row = *channel.tagged;
  recorder::Add(all.received, 1);
  recorder::Add(all.received_bytes, bytes);
  recorder::Add(row.received, 1);
  recorder::Add(row.received_bytes, bytes);
  recorder::Store(row.receive_signature, signature);
}

struct ThreadState;

// For a send that failed or was cancelled.
void TakeBackSend(ThreadState& state, const abi::Record& send);
// For a receive, as it was posted, that has ended and may or may not have taken a message.
void TakeBackReceive(ThreadState& state, const abi::Record& receive, bool uncertain);

}  // namespace uctrace::agent::mpi
