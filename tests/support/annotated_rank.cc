#include "tests/support/annotated_rank.h"

#include <bit>
#include <vector>

#include "recorder/abi_application.h"

namespace uctrace::test {
namespace {

using abi::Table;

constexpr uint32_t kCapacity = 64;

uint32_t AddLabel(SegmentBuilder& rank, std::string_view text) {
  abi::LabelRow row{};
  text.copy(row.text, text.size());
  return rank.Add(Table::kLabels, row);
}

abi::Record RecordOf(SegmentBuilder& rank, std::string_view op, uint32_t label) {
  abi::Record record{4 * kLongRegion, SegmentBuilder::Op(op)};
  record.site = rank.Site(op, "solver.c", label, 0);
  record.call = rank.header().pid;
  record.application = {.label = label};
  return record;
}

void AddRing(SegmentBuilder& rank, uint32_t id, uint32_t row_size, uint64_t first_position,
             std::span<const std::byte> rows) {
  rank.snapshot().chunks.push_back({{.used = first_position + rows.size() / row_size,
                                     .table = Table::kRing,
                                     .row_size = row_size,
                                     .capacity = kCapacity,
                                     .first_id = id},
                                    {rows.begin(), rows.end()},
                                    first_position});
}

void AddMarks(SegmentBuilder& rank) {
  abi::LabelTotalRow solve{
      AddLabel(rank, "solve"), OpKind::kRegion, {}, 1, rank.header().pid, 1, 5};
  abi::Summary summary{.region = {.least = kLongRegion}};
  for (const uint64_t ticks : {kLongRegion, kLongRegion + 1, kLongRegion + 3}) {
    ++summary.count;
    summary.region.most = ticks;
    summary.region.sum.Add(ticks);
    summary.region.squares.Add(static_cast<unsigned __int128>(ticks) * ticks);
    summary.check = summary.Check();
    solve.summaries[summary.count % 2] = summary;
  }
  rank.Add(Table::kLabelTotals, solve);

  abi::LabelTotalRow residual{AddLabel(rank, "residual"), OpKind::kPoint, {}, 1, rank.header().pid};
  residual.summaries[1] = {.count = 1, .point = {0.5, 0.5, 0.5}};
  residual.summaries[1].check = residual.summaries[1].Check();
  rank.Add(Table::kLabelTotals, residual);

  std::vector records = {RecordOf(rank, "region", solve.label),
                         RecordOf(rank, "point", residual.label)};
  records[0].flags = kFlagCompletion;
  records[0].application.duration = kLongRegion;
  records[1].application.value = std::bit_cast<uint64_t>(0.5);
  AddRing(rank, 1, sizeof(abi::Record), 6, std::as_bytes(std::span(records)));
}

void AddObject(SegmentBuilder& rank, uint32_t ring, std::string_view name, std::string_view fields,
               std::span<const std::byte> payload) {
  const auto size = static_cast<uint32_t>(payload.size());
  abi::ObjectRow object{AddLabel(rank, name), ring, size, fields.empty() ? 0U : 1U};
  fields.copy(object.fields, fields.size());
  std::vector padded(payload.begin(), payload.end());
  padded.resize(abi::PaddedSize(size));
  abi::Record record = RecordOf(rank, "record", object.label);
  record.bytes = size;
  record.application.object = rank.Add(Table::kObjects, object);
  record.application.value = abi::Seal(0, record, padded);
  const std::span head = std::as_bytes(std::span(&record, 1));
  padded.insert(padded.begin(), head.begin(), head.end());
  AddRing(rank, ring, padded.size(), 0, padded);
}

}  // namespace

SegmentBuilder AnnotatedRank() {
  SegmentBuilder rank;
  rank.AddThread();
  rank.Append(rank.Call(rank.Site("MPI_Barrier", "solver.c", 9), 1000));
  AddMarks(rank);
  const struct {
    int64_t step;
    double x;
  } sample = {7, 0.5};
  AddObject(rank, 1 + kCapacity, "samples", "long step; double x",
            std::as_bytes(std::span(&sample, 1)));
  AddObject(rank, 1 + 2 * kCapacity, "../notes", "", std::as_bytes(std::span("hello", 5)));
  return rank;
}

}  // namespace uctrace::test
