#include "recorder/reader/decode_application.h"

#include <algorithm>
#include <map>

#include "model/facts.h"
#include "model/text.h"
#include "recorder/abi_application.h"
#include "recorder/reader/decoder.h"
#include "recorder/reader/record_fields.h"

namespace uctrace::recorder {
namespace {

using abi::Table;
using Wide = unsigned __int128;

void CountDrop(Decoder& decoder) {
  ++decoder.process().losses.dropped[static_cast<size_t>(Drop::kAnnotations)];
}

template <typename Row>
TableView QuietView(const Snapshot& snapshot, Table table) {
  uint64_t ignored = 0;
  return {snapshot, table, sizeof(Row), ignored};
}

std::vector<abi::ObjectRow> ObjectsIn(const Snapshot& snapshot) {
  std::vector<abi::ObjectRow> objects;
  QuietView<abi::ObjectRow>(snapshot, Table::kObjects)
      .ForEach<abi::ObjectRow>([&](const abi::ObjectRow& row, uint32_t /*thread*/) {
        if (objects.size() < abi::kMaxObjects) objects.push_back(row);
      });
  return objects;
}

// A thread's annotations get the slot of its MPI and UCX calls. If it has made none, its ring gives
// it a number after those.
class Slots {
 public:
  explicit Slots(const Snapshot& snapshot) {
    uint32_t last = 0;
    QuietView<abi::ThreadRow>(snapshot, Table::kThread)
        .ForEach<abi::ThreadRow>([&](const abi::ThreadRow& row, uint32_t slot) {
          if (slot > UINT16_MAX) return;
          last = std::max(last, slot);
          if (row.helper == 0 || !by_tid_.contains(row.tid)) by_tid_[row.tid] = slot;
        });
    for (const Chunk& chunk : snapshot.chunks) {
      if (abi::IsApplicationRing(chunk.header) && !abi::IsObjectRing(chunk.header)) {
        by_ring_[chunk.header.first_id] = std::min<uint32_t>(++last, UINT16_MAX);
      }
    }
  }

  uint16_t Of(int32_t tid, uint32_t ring) const {
    if (const auto found = by_tid_.find(tid); found != by_tid_.end()) return found->second;
    const auto found = by_ring_.find(ring);
    return found != by_ring_.end() ? found->second : 0;
  }

 private:
  std::map<int32_t, uint16_t> by_tid_;
  std::map<uint32_t, uint16_t> by_ring_;
};

void SetDurations(const Decoder& decoder, const abi::Durations& ticks, model::LabelTotal& total) {
  constexpr uint64_t kManyTicks = uint64_t{1} << 50;
  const double ns = static_cast<double>(decoder.Duration(kManyTicks)) / kManyTicks;
  // The squared deviations from the whole part of the mean are a whole number, so nothing cancels.
  const Wide sum = ticks.sum.value();
  const Wide whole = sum / total.count;
  const Wide rest = sum % total.count;
  const auto squares = static_cast<double>(ticks.squares.value() - whole * (sum + rest));
  const double fraction = static_cast<double>(rest) / static_cast<double>(total.count);
  total.mean = (static_cast<double>(whole) + fraction) * ns;
  total.squares = std::max(squares - static_cast<double>(rest) * fraction, 0.0) * ns * ns;
  total.least = static_cast<double>(ticks.least) * ns;
  total.most = static_cast<double>(ticks.most) * ns;
}

void DecodeTotals(Decoder& decoder, const TableView& labels) {
  const Slots slots(decoder.snapshot());
  QuietView<abi::LabelTotalRow>(decoder.snapshot(), Table::kLabelTotals)
      .ForEach<abi::LabelTotalRow>([&](const abi::LabelTotalRow& row, uint32_t /*thread*/) {
        const abi::Summary* summary = row.Newest();
        const bool is_region = row.kind == OpKind::kRegion;
        model::LabelTotal total{.label = labels.IndexOf(row.label),
                                .kind = row.kind,
                                .thread = slots.Of(row.tid, row.ring)};
        if (summary == nullptr || total.label == 0 || (!is_region && row.kind != OpKind::kPoint)) {
          return CountDrop(decoder);
        }
        total.count = summary->count;
        if (is_region) {
          if (total.count != 0) SetDurations(decoder, summary->region, total);
          total.open = static_cast<uint32_t>(std::min<uint64_t>(row.open, UINT32_MAX));
          total.open_since = row.open != 0 ? decoder.Time(row.open_since) : 0;
          total.unmatched = row.unmatched;
        } else {
          total.mean = summary->point.mean;
          total.squares = summary->point.squares;
          total.least = summary->point.least;
          total.most = summary->point.most;
        }
        decoder.process().label_totals.push_back(total);
      });
}

void DecodeObjects(Decoder& decoder, const TableView& labels) {
  model::Process& process = decoder.process();
  for (const abi::ObjectRow& row : ObjectsIn(decoder.snapshot())) {
    model::TraceObject object{.label = labels.IndexOf(row.label), .cut_short = row.cut_short};
    for (const Chunk& chunk : decoder.snapshot().chunks) {
      if (!abi::IsApplicationRing(chunk.header) || chunk.header.first_id != row.ring) continue;
      object.records = chunk.header.used;
      object.capacity =
          chunk.header.capacity - std::min(chunk.header.capacity, abi::kMostUnpublished);
    }
    if (row.typed != 0) {
      object.fields = FixedText(row.fields);
      if (const auto fields = ParseFields(object.fields, row.size); !fields) {
        const std::string& name = process.labels[object.label];
        process.facts[fact::kWarningPrefix + ("object." + name)] =
            "the records of '" + name +
            "' are shown as bytes, because of its fields: " + fields.error().message;
      }
    }
    process.objects.push_back(std::move(object));
  }
}

// Puts the records of one trace object into words.
class ObjectReader {
 public:
  explicit ObjectReader(const abi::ObjectRow& row) : typed_(row.typed != 0) {
    if (auto fields = ParseFields(FixedText(row.fields), row.size)) fields_ = std::move(*fields);
  }

  // Empty unless the record is whole.
  std::optional<std::string> TextOf(const Chunk& ring, size_t index,
                                    const abi::Record& record) const {
    const size_t row_size = ring.header.row_size;
    if (record.bytes > abi::kMaxPayloadBytes ||
        sizeof record + abi::PaddedSize(record.bytes) > row_size) {
      return std::nullopt;
    }
    const std::span padded(ring.rows.data() + index * row_size + sizeof record,
                           abi::PaddedSize(record.bytes));
    if (record.application.value != abi::Seal(ring.PositionOf(index), record, padded)) {
      return std::nullopt;
    }
    const std::span payload = padded.first(record.bytes);
    if (typed_) return fields_.empty() ? BytesText(payload) : FieldsText(fields_, payload);
    std::string text(reinterpret_cast<const char*>(payload.data()), payload.size());
    if (text.ends_with('\n')) text.pop_back();
    return text;
  }

 private:
  static std::string BytesText(std::span<const std::byte> payload) {
    constexpr std::string_view kDigits = "0123456789abcdef";
    std::string text = "bytes=\"";
    for (const std::byte byte : payload) {
      text += kDigits[std::to_integer<size_t>(byte) >> 4];
      text += kDigits[std::to_integer<size_t>(byte) & 15];
    }
    return text + '"';
  }

  bool typed_;
  std::vector<Field> fields_;
};

std::optional<ObjectReader> ReaderFor(const Snapshot& snapshot, uint32_t ring) {
  for (const abi::ObjectRow& row : ObjectsIn(snapshot)) {
    if (row.ring == ring) return ObjectReader(row);
  }
  return std::nullopt;
}

}  // namespace

void DecodeApplicationTables(Decoder& decoder) {
  const TableView labels = QuietView<abi::LabelRow>(decoder.snapshot(), Table::kLabels);
  if (labels.size() == 0) return;
  labels.ForEach<abi::LabelRow>([&](const abi::LabelRow& row, uint32_t /*thread*/) {
    decoder.process().labels.push_back(FixedText(row.text));
  });
  DecodeTotals(decoder, labels);
  DecodeObjects(decoder, labels);
}

void AppendApplicationRecords(Decoder& decoder, const Chunk& ring) {
  if (ring.rows.empty()) return;
  model::Process& process = decoder.process();
  const TableView labels = QuietView<abi::LabelRow>(decoder.snapshot(), Table::kLabels);
  const Slots slots(decoder.snapshot());
  const std::optional<ObjectReader> object = ReaderFor(decoder.snapshot(), ring.header.first_id);
  for (size_t index = 0; index < ring.size(); ++index) {
    const auto record = RowAt<abi::Record>(ring, index);
    const auto tid = static_cast<int32_t>(record.call);
    model::Event event{.time = decoder.Time(record.time),
                       .address = ring.header.first_id,
                       .position = ring.PositionOf(index),
                       .tid = tid,
                       .site = decoder.sites().IndexOf(record.site),
                       .key = labels.IndexOf(record.application.label),
                       .op = record.op < process.ops->size() ? record.op : model::OpId{0},
                       .thread = slots.Of(tid, ring.header.first_id),
                       .layer = Layer::kApplication};
    const model::Op& op = process.op(event.op);
    std::optional<std::string> text = object ? object->TextOf(ring, index, record) : std::nullopt;
    const bool fits = object ? text && op.kind == OpKind::kObjectRecord
                             : op.kind == OpKind::kPoint || op.kind == OpKind::kRegion;
    if (!fits || op.layer != Layer::kApplication || event.key == 0) {
      CountDrop(decoder);
      continue;
    }
    if (text) {
      event.extra = process.texts.size();
      process.texts.push_back(std::move(*text));
    } else if (op.kind == OpKind::kPoint) {
      event.extra = record.application.value;
    } else {
      event.flags = record.flags & (kFlagCompletion | kFlagUntimed);
      // So that it leads back to the very time of the beginning.
      const uint64_t begun = record.time - std::min(record.time, record.application.duration);
      event.duration = event.time - decoder.Time(begun);
    }
    process.events.push_back(event);
  }
}

std::vector<ObjectName> ObjectNamesIn(const Snapshot& snapshot) {
  const TableView labels = QuietView<abi::LabelRow>(snapshot, Table::kLabels);
  std::vector<ObjectName> names;
  for (const abi::ObjectRow& row : ObjectsIn(snapshot)) {
    const std::optional<TableView::RowPosition> place = labels.Find(row.label);
    if (!place) continue;
    names.push_back({row.ring, FixedText(RowAt<abi::LabelRow>(*place->chunk, place->index).text)});
  }
  return names;
}

}  // namespace uctrace::recorder
