#include <algorithm>
#include <tuple>

#include "recorder/reader/decoder.h"

namespace uctrace::recorder {
namespace {

using abi::Table;

bool IsPlausible(const abi::RangeRow& range) {
  if (range.count == 0 || range.count > kMaxRanks) return false;
  if (range.first == kUnknownPeer) return range.stride == 0;
  const int64_t last = range.first + int64_t{range.stride} * (range.count - 1);
  return range.first >= 0 && range.first < kMaxRanks && last >= 0 && last < kMaxRanks;
}

// Whole or empty: half a list would misplace every later member.
std::vector<model::RankRange> Members(Decoder& decoder, const TableView& ranges, uint32_t first,
                                      uint32_t count) {
  if (first == 0) return {};
  const std::optional<TableView::RowPosition> place = ranges.Find(first);
  if (!place || count > place->chunk->size() - place->index) {
    decoder.CountMalformed();
    return {};
  }
  if (!decoder.TrySpend(uint64_t{count} * sizeof(model::RankRange))) return {};
  std::vector<model::RankRange> members;
  members.reserve(count);
  uint64_t total = 0;
  for (uint32_t i = 0; i < count; ++i) {
    const auto range = RowAt<abi::RangeRow>(*place->chunk, place->index + i);
    total += range.count;
    if (!IsPlausible(range) || total > kMaxRanks) {
      decoder.CountMalformed();
      return {};
    }
    const int32_t shift = range.first < 0 ? 0 : decoder.process().first_rank;
    members.push_back({range.first + shift, range.stride, range.count});
  }
  return members;
}

uint8_t TypeIndex(Decoder& decoder, uint8_t id) {
  return static_cast<uint8_t>(decoder.Index(decoder.signatures(), id));
}

model::CollectiveSignature Signature(Decoder& decoder, const abi::CollectiveSignature& row) {
  return {decoder.Op(row.op), decoder.Checked(row.reduction), TypeIndex(decoder, row.type),
          decoder.Peer(row.root), row.bytes};
}

std::vector<model::Collective> Recent(Decoder& decoder, const abi::CommRow& row) {
  std::vector<model::Collective> recent;
  const uint64_t count = std::min<uint64_t>(row.collectives, abi::kRecentCollectives);
  recent.reserve(count);
  for (uint64_t before = row.collectives - count; before < row.collectives; ++before) {
    const abi::CollectiveEntry& entry = row.recent[before % abi::kRecentCollectives];
    recent.push_back({before + 1, Signature(decoder, entry.signature), decoder.Time(entry.time),
                      decoder.Site(entry.site), entry.hash});
  }
  return recent;
}

void DecodeComms(Decoder& decoder) {
  std::vector<model::Comm>& comms = decoder.process().comms;
  const TableView ranges = decoder.View<abi::RangeRow>(Table::kRanges);
  decoder.View<abi::CommRow>(Table::kComms)
      .ForEach<abi::CommRow>([&](const abi::CommRow& row, uint32_t /*thread*/) {
        if (!decoder.IsSteady(row.sequence) || row.comm == kNoComm) return;
        comms.push_back(
            {.comm = row.comm,
             .identity = row.identity + decoder.process().first_rank,  // Each world has its own.
             .kind = decoder.Checked(row.kind, HandleKind::kFile),
             .freed = (row.flags & abi::kCommFreed) != 0,
             .inter = (row.flags & abi::kCommInter) != 0,
             .has_identity = (row.flags & abi::kCommNoIdentity) == 0,
             .site = decoder.Site(row.site),
             .name = decoder.String(row.name),
             .parent = row.parent,
             .members = Members(decoder, ranges, row.members, row.member_ranges),
             .remote_members = Members(decoder, ranges, row.remote_members, row.remote_ranges),
             .collectives = row.collectives,
             .recent = Recent(decoder, row)});
      });
  std::ranges::stable_sort(comms, {}, &model::Comm::comm);
  const auto repeats = std::ranges::unique(comms, {}, &model::Comm::comm);
  decoder.process().losses.malformed += repeats.size();
  comms.erase(repeats.begin(), repeats.end());
}

void DecodeSiteTotals(Decoder& decoder) {
  model::Process& process = decoder.process();
  decoder.View<abi::CollectiveSiteRow>(Table::kCollectiveSites)
      .ForEach<abi::CollectiveSiteRow>([&](const abi::CollectiveSiteRow& row, uint32_t /*thread*/) {
        if (row.count == 0 || row.sequence % 2 != 0) return;  // It was taken back or retired.
        process.collective_sites.push_back(
            {Signature(decoder, row.signature), row.comm, decoder.Site(row.site), row.first,
             row.last, row.count, decoder.Duration(row.ticks), decoder.Duration(row.longest_ticks),
             row.mixed != 0, TypeIndex(decoder, row.send_type),
             TypeIndex(decoder, row.receive_type)});
      });
  decoder.View<abi::HandleSiteRow>(Table::kHandleSites)
      .ForEach<abi::HandleSiteRow>([&](const abi::HandleSiteRow& row, uint32_t /*thread*/) {
        if (row.kind > HandleKind::kRequest) return decoder.CountMalformed();
        process.handle_sites.push_back({decoder.Site(row.site), row.kind, row.created, row.freed});
      });
}

void DecodeFailures(Decoder& decoder) {
  std::vector<model::Failure>& failures = decoder.process().failures;
  decoder.View<abi::ErrorRow>(Table::kErrors)
      .ForEach<abi::ErrorRow>([&](const abi::ErrorRow& row, uint32_t /*thread*/) {
        if (!decoder.IsSteady(row.sequence) || row.number == 0) return;
        std::optional<model::Event> call = decoder.ToEvent(row.call);
        if (call) call->tid = row.tid;
        failures.push_back({.number = row.number,
                            .layer = row.layer,
                            .returned = row.returned != 0,
                            .code = row.code,
                            .tid = row.tid,
                            .time = decoder.Time(row.time),
                            .call = call,
                            .stack = decoder.Site(call ? row.stack : row.call.site),
                            .name = FixedText(row.name),
                            .arguments = FixedText(row.arguments),
                            .text = FixedText(row.text)});
      });
  std::ranges::sort(failures, {}, &model::Failure::number);
}

}  // namespace

void DecodeMpiTables(Decoder& decoder) {
  DecodeChannels(decoder);
  DecodeComms(decoder);
  DecodeSiteTotals(decoder);
  DecodeFailures(decoder);
}

}  // namespace uctrace::recorder
