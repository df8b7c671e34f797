// Point-to-point totals: the threads' rows of tags and of peers, summed into channels.
#include <algorithm>
#include <map>
#include <tuple>

#include "recorder/reader/decoder.h"

namespace uctrace::recorder {
namespace {

using model::Channel;

constexpr std::array kCounts = {&Channel::sends, &Channel::sent_bytes, &Channel::posted,
                                &Channel::received, &Channel::received_bytes};

auto ChannelKey(const Channel& channel) {
  return std::tuple(channel.comm, channel.peer, channel.tag);
}

void AddTo(Channel& sum, const Channel& other) {
  sum.several_threads = true;
  sum.uncertain |= other.uncertain;
  // Which thread sent last is not recorded: the one that sent most speaks for the channel.
  if (static_cast<int64_t>(other.sends) > static_cast<int64_t>(sum.sends)) {
    sum.last_send_bytes = other.last_send_bytes;
    sum.last_send_site = other.last_send_site;
    sum.last_send_call = other.last_send_call;
    sum.send_signature = other.send_signature;
  }
  if (sum.receive_signature == 0) sum.receive_signature = other.receive_signature;
  if (sum.sends == 0 || other.largest_send_bytes > sum.largest_send_bytes) {
    sum.largest_send_bytes = other.largest_send_bytes;
    sum.largest_send_site = other.largest_send_site;
  }
  for (const auto count : kCounts) sum.*count += other.*count;
}

void AddTags(Decoder& decoder, std::vector<Channel>& channels) {
  const TableView& signatures = decoder.signatures();
  signatures.ForEach<abi::SignatureRow>([&](const abi::SignatureRow& row, uint32_t /*thread*/) {
    decoder.process().signatures.push_back(
        {row.digest, row.elements, row.bytes, decoder.String(row.name), row.layout});
  });
  const TableView table = decoder.View<abi::ChannelRow>(abi::Table::kChannels);
  channels.reserve(table.size());
  table.ForEach<abi::ChannelRow>([&](const abi::ChannelRow& row, uint32_t /*thread*/) {
    if (row.sequence % 2 != 0 || row.peer == kNoPeer) return;  // Its peer's row has its counts.
    channels.push_back({.comm = row.comm,
                        .peer = decoder.Peer(row.peer),
                        .tag = row.tag,
                        .uncertain = (row.flags & abi::kChannelUncertain) != 0,
                        .sends = row.sends,
                        .sent_bytes = row.sent_bytes,
                        .posted = row.posted,
                        .received = row.received,
                        .received_bytes = row.received_bytes,
                        .last_send_bytes = row.last_send_bytes,
                        .largest_send_bytes = row.largest_send_bytes,
                        .last_send_site = decoder.Site(row.last_send_site),
                        .largest_send_site = decoder.Site(row.largest_send_site),
                        .last_send_call = row.last_send_call,
                        .send_signature = decoder.Index(signatures, row.send_signature),
                        .receive_signature = decoder.Index(signatures, row.receive_signature)});
  });
}

// A receive whose end nobody has told may have taken a message.
void AddDoubts(Decoder& decoder, std::vector<Channel>& channels) {
  decoder.View<abi::RequestRow>(abi::Table::kRequests)
      .ForEach<abi::RequestRow>([&](const abi::RequestRow& row, uint32_t /*thread*/) {
        if (row.state != abi::RequestState::kSuperseded || row.peer == kNoPeer ||
            row.peer == kNullPeer)
          return;
        channels.push_back({row.comm, decoder.Peer(row.peer), row.tag, /*uncertain=*/true});
      });
}

// For each peer with retired rows, the channel of kMergedTags gets all that the other rows lack.
void AddRetired(Decoder& decoder, std::vector<Channel>& channels) {
  struct Totals {
    Channel rest;
    model::RetiredTags tags;
  };
  const TableView table = decoder.View<abi::PeerRow>(abi::Table::kPeers);
  std::map<std::pair<uint32_t, int32_t>, Totals> peers;
  table.ForEach<abi::PeerRow>([&](const abi::PeerRow& row, uint32_t /*thread*/) {
    if (!decoder.IsSteady(row.sequence) || row.peer == kNoPeer ||
        (row.flags & abi::kPeerHasRetired) == 0)
      return;
    const int32_t peer = decoder.Peer(row.peer);
    peers[{row.comm, peer}] = {{row.comm, peer, kMergedTags}, {row.comm, peer}};
  });
  if (peers.empty()) return;
  table.ForEach<abi::PeerRow>([&](const abi::PeerRow& row, uint32_t /*thread*/) {
    const auto found =
        row.sequence % 2 == 0 ? peers.find({row.comm, decoder.Peer(row.peer)}) : peers.end();
    if (found == peers.end()) return;
    auto& [rest, tags] = found->second;
    rest.uncertain |= (row.flags & abi::kChannelUncertain) != 0;
    const Channel all{.sends = row.sends,
                      .sent_bytes = row.sent_bytes,
                      .posted = row.posted,
                      .received = row.received,
                      .received_bytes = row.received_bytes};
    for (const auto count : kCounts) rest.*count += all.*count;
    tags.sent += {row.sent_tags.tags, row.sent_tags.digests};
    tags.received += {row.received_tags.tags, row.received_tags.digests};
  });
  for (const Channel& tagged : channels) {
    const auto found = peers.find({tagged.comm, tagged.peer});
    if (found == peers.end()) continue;
    for (const auto count : kCounts) found->second.rest.*count -= tagged.*count;
  }
  for (const auto& [key, totals] : peers) {
    channels.push_back(totals.rest);
    if (key.first != kFreedComms) decoder.process().retired_tags.push_back(totals.tags);
  }
}

}  // namespace

void DecodeChannels(Decoder& decoder) {
  std::vector<Channel>& channels = decoder.process().channels;
  AddTags(decoder, channels);
  AddDoubts(decoder, channels);
  AddRetired(decoder, channels);
  std::ranges::stable_sort(channels, {}, ChannelKey);
  size_t kept = 0;
  for (const Channel& channel : channels) {
    if (kept > 0 && ChannelKey(channels[kept - 1]) == ChannelKey(channel)) {
      AddTo(channels[kept - 1], channel);
    } else {
      channels[kept++] = channel;
    }
  }
  channels.resize(kept);
  // What was counted on a row that is retired, and taken back on a fresh one, is below zero there.
  // That is owed by the peer's first row, which merges tags.
  for (size_t first = 0, at = 0; at < kept; ++at) {
    if (channels[at].comm != channels[first].comm || channels[at].peer != channels[first].peer)
      first = at;
    for (const auto count : kCounts) {
      if (static_cast<int64_t>(channels[at].*count) >= 0) continue;
      const uint64_t owed = -std::exchange(channels[at].*count, 0);
      if (channels[first].tag == kMergedTags)
        channels[first].*count -= std::min(owed, channels[first].*count);
    }
  }
}

}  // namespace uctrace::recorder
