// An op table is larger than the rest of a small process, and the same in all ranks of a job.
#include <cstring>
#include <mutex>

#include "recorder/reader/decoder.h"

namespace uctrace::recorder {
namespace {

constexpr size_t kMostOps = UINT16_MAX;
constexpr size_t kRememberedTables = 4;

struct KnownTable {
  std::vector<abi::OpRow> rows;
  OtherLayers layers;
  std::shared_ptr<const model::OpTable> table;
};

model::Op ToOp(const abi::OpRow& row, const OtherLayers& layers) {
  model::Op op{FixedText(row.name), row.layer, row.kind, row.traits};
  const OpKind last_kind =
      model::IsOtherLayer(op.layer) ? OpKind::kThreadChange : OpKind::kObjectRecord;
  if (op.kind > last_kind) op.kind = OpKind::kOther;
  if (const auto named = layers.find(op.layer); named != layers.end()) {
    op.other_layer = named->second;
  } else if (model::IsOtherLayer(op.layer)) {
    op.layer = Layer::kNone;
  }
  return op;
}

model::OpTable ToTable(const std::vector<abi::OpRow>& rows, const OtherLayers& layers) {
  model::OpTable table(1);
  table.reserve(rows.size() + 1);
  for (const abi::OpRow& row : rows) table.push_back(ToOp(row, layers));
  return table;
}

bool AreSame(const std::vector<abi::OpRow>& a, const std::vector<abi::OpRow>& b) {
  return a.size() == b.size() &&
         (a.empty() || std::memcmp(a.data(), b.data(), a.size() * sizeof(abi::OpRow)) == 0);
}

}  // namespace

std::shared_ptr<const model::OpTable> SharedOpTable(const TableView& ops, OtherLayers layers) {
  std::vector<abi::OpRow> rows;
  rows.reserve(std::min<size_t>(ops.size(), kMostOps));
  ops.ForEach<abi::OpRow>([&](const abi::OpRow& row, uint32_t /*thread*/) {
    if (rows.size() < kMostOps) rows.push_back(row);
  });

  static std::mutex mutex;
  static std::vector<KnownTable> known;
  const std::scoped_lock lock(mutex);
  for (const KnownTable& candidate : known) {
    if (AreSame(candidate.rows, rows) && candidate.layers == layers) return candidate.table;
  }
  if (known.size() == kRememberedTables) known.erase(known.begin());
  auto table = std::make_shared<const model::OpTable>(ToTable(rows, layers));
  known.push_back({std::move(rows), std::move(layers), table});
  return table;
}

}  // namespace uctrace::recorder
