// Programs loop, so a record is told by how it differs from the last one of its shape: that with
// the same op, flags, status and site. What is left is mostly the noise of the clock, which has
// columns of its own so that zstd finds the repetitions in the others.
#include "store/trace/codec.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "recorder/abi.h"
#include "recorder/digest.h"
#include "store/format/bytes.h"
#include "store/format/compression.h"

namespace uctrace::store {
namespace {

constexpr uint32_t kLargestRows = 1 << 20;  // Of one block.
constexpr size_t kFields = 12;
constexpr size_t kSiteField = 0;
constexpr size_t kCallField = 1;
constexpr size_t kDurationField = 4;

using Fields = std::array<uint32_t, kFields>;

struct Row {
  uint64_t time;
  uint64_t kind;  // Op, flags and status.
  Fields fields;
};
static_assert(sizeof(Row) == sizeof(abi::Record));
static_assert(offsetof(Row, fields) + 4 * kSiteField == offsetof(abi::Record, site));
static_assert(offsetof(Row, fields) + 4 * kCallField == offsetof(abi::Record, call));
static_assert(offsetof(Row, fields) + 4 * kDurationField == offsetof(abi::Record, mpi));

struct Shape {
  uint64_t kind = 0;
  Fields last{};
  Fields step{};  // From the one before the last.
};

enum Column : size_t { kShapes, kTimes, kDurations, kSteps, kPayloads, kColumns };

constexpr size_t kMostColumnBytesPerRecord = 5 * kFields;  // Payloads aside.

struct ColumnLead {
  uint32_t stored_size;
  uint32_t size;
};

constexpr Column ColumnOf(size_t field) { return field == kDurationField ? kDurations : kSteps; }

class NumberWriter {
 public:
  void Start(size_t records) {
    bytes_.resize(std::max(bytes_.size(), records * kMostColumnBytesPerRecord));
    next_ = bytes_.data();
  }

  void Put(uint64_t number) {
    char* next = next_;
    for (; number >= 0x80; number >>= 7) *next++ = static_cast<char>(number | 0x80);
    *next = static_cast<char>(number);
    next_ = next + 1;
  }

  void PutSigned(int64_t number) { Put(static_cast<uint64_t>(number) << 1 ^ (number >> 63)); }

  std::string_view bytes() const { return {bytes_.data(), next_}; }

 private:
  std::vector<char> bytes_;
  char* next_ = nullptr;
};

// Reading past the end gives zeroes and is remembered.
class NumberReader {
 public:
  explicit NumberReader(std::string_view bytes)
      : next_(bytes.data()), end_(bytes.data() + bytes.size()) {}

  uint64_t Get() {
    uint64_t number = 0;
    for (int shift = 0; shift < 64 && next_ != end_; shift += 7) {
      const auto byte = static_cast<uint8_t>(*next_++);
      number |= uint64_t{byte & 0x7fU} << shift;
      if (byte < 0x80) return number;
    }
    failed_ = true;
    return 0;
  }

  uint64_t GetSigned() {
    const uint64_t number = Get();
    return number >> 1 ^ (0 - (number & 1));
  }

  bool EndedExactly() const { return !failed_ && next_ == end_; }

 private:
  const char* next_;
  const char* end_;
  bool failed_ = false;
};

class Encoder {
 public:
  Result<std::string> Encode(std::span<const std::byte> rows, uint32_t row_size) {
    for (NumberWriter& column : numbers_) column.Start(rows.size() / row_size);
    payloads_.clear();
    shapes_.clear();
    slots_.fill(0);
    uint64_t time = 0;
    uint32_t call = 0;
    for (size_t at = 0; at < rows.size(); at += row_size) {
      Row row;
      std::memcpy(&row, &rows[at], sizeof row);
      numbers_[kTimes].PutSigned(static_cast<int64_t>(row.time - std::exchange(time, row.time)));
      row.fields[kCallField] -= std::exchange(call, row.fields[kCallField]);
      PutFields(row.fields, PutShape(row));
      if (row_size == sizeof row) continue;
      payloads_.append(reinterpret_cast<const char*>(&rows[at + sizeof row]),
                       row_size - sizeof row);
    }
    return Pack();
  }

 private:
  Shape& PutShape(const Row& row) {
    size_t slot = recorder::Mix(row.kind, uint64_t{row.fields[kSiteField]} << 32) % slots_.size();
    for (; slots_[slot] != 0; slot = (slot + 1) % slots_.size()) {
      Shape& shape = shapes_[slots_[slot] - 1];
      if (shape.kind != row.kind || shape.last[kSiteField] != row.fields[kSiteField]) continue;
      numbers_[kShapes].Put(slots_[slot]);
      return shape;
    }
    numbers_[kShapes].Put(0);
    numbers_[kShapes].Put(row.kind);
    slots_[slot] = static_cast<uint16_t>(shapes_.size() + 1);
    return shapes_.emplace_back(Shape{row.kind});
  }

  void PutFields(const Fields& fields, Shape& shape) {
    Fields step;
    uint32_t changed = 0;
#pragma GCC unroll 12
    for (size_t field = 0; field < kFields; ++field) {
      step[field] = fields[field] - shape.last[field];
      changed |= static_cast<uint32_t>(step[field] != shape.step[field]) << field;
    }
    shape.last = fields;
    shape.step = step;
    numbers_[kShapes].Put(changed);
    for (; changed != 0; changed &= changed - 1) {
      const int field = std::countr_zero(changed);
      numbers_[ColumnOf(field)].PutSigned(static_cast<int32_t>(step[field]));
    }
  }

  Result<std::string> Pack() const {
    std::string body;
    for (size_t column = 0; column < kColumns; ++column) {
      const std::string_view bytes = column == kPayloads ? payloads_ : numbers_[column].bytes();
      const Result<std::string> frame = bytes.empty() ? std::string() : Compress(bytes);
      if (!frame) return frame.error();
      AppendBytes(body, ColumnLead{static_cast<uint32_t>(frame->size()),
                                   static_cast<uint32_t>(bytes.size())});
      body += *frame;
    }
    return body;
  }

  std::array<NumberWriter, kPayloads> numbers_;
  std::string payloads_;
  std::vector<Shape> shapes_;
  std::array<uint16_t, 2 * kMostBlockRecords> slots_{};  // A hash table of shapes, from 1.
};

Error Corrupt() { return {"corrupt: a block's records make no sense"}; }

Status Unpack(std::string_view untrusted, size_t largest,
              std::array<std::string, kColumns>& columns) {
  ByteReader reader(untrusted);
  for (std::string& column : columns) {
    const auto lead = reader.Read<ColumnLead>();
    const std::string_view frame = reader.Take(lead.stored_size);
    if (!reader.ok() || lead.size > largest) return Corrupt();
    if (frame.empty() && lead.size == 0) continue;
    Result<std::string> bytes = Decompress(frame, lead.size);
    if (!bytes) return bytes.error();
    column = std::move(*bytes);
  }
  return Ok{};
}

}  // namespace

uint32_t MostRecordsOf(uint32_t row_size) {
  return row_size < sizeof(Row) ? 0 : std::min(kMostBlockRecords, kLargestRows / row_size);
}

Result<std::string> EncodeRows(std::span<const std::byte> rows, uint32_t row_size) {
  const uint32_t most = MostRecordsOf(row_size);
  if (most == 0 || rows.size() % row_size != 0 || rows.size() / row_size > most) {
    return Error{"the rows do not fit a block"};
  }
  thread_local Encoder encoder;
  return encoder.Encode(rows, row_size);
}

Status DecodeRows(std::string_view untrusted, uint32_t records, uint32_t row_size,
                  std::vector<std::byte>& rows) {
  if (records == 0 || records > MostRecordsOf(row_size)) return Corrupt();
  std::array<std::string, kColumns> columns;
  rows.resize(size_t{records} * row_size);
  if (Status unpacked = Unpack(untrusted, rows.size(), columns); !unpacked) return unpacked;
  const size_t payload_size = row_size - sizeof(Row);
  if (columns[kPayloads].size() != records * payload_size) return Corrupt();

  std::array numbers = {NumberReader(columns[kShapes]), NumberReader(columns[kTimes]),
                        NumberReader(columns[kDurations]), NumberReader(columns[kSteps])};
  std::vector<Shape> shapes;
  uint64_t time = 0;
  uint32_t call = 0;
  for (size_t record = 0; record < records; ++record) {
    const uint64_t number = numbers[kShapes].Get();
    if (number > shapes.size()) return Corrupt();
    Shape& shape =
        number == 0 ? shapes.emplace_back(Shape{numbers[kShapes].Get()}) : shapes[number - 1];
    uint64_t changed = numbers[kShapes].Get();
    if (changed >> kFields != 0) return Corrupt();
    for (; changed != 0; changed &= changed - 1) {
      const int field = std::countr_zero(changed);
      shape.step[field] = static_cast<uint32_t>(numbers[ColumnOf(field)].GetSigned());
    }
    for (size_t field = 0; field < kFields; ++field) shape.last[field] += shape.step[field];
    time += numbers[kTimes].GetSigned();
    call += shape.last[kCallField];
    Row row{time, shape.kind, shape.last};
    row.fields[kCallField] = call;
    std::byte* out = &rows[record * row_size];
    std::memcpy(out, &row, sizeof row);
    if (payload_size == 0) continue;
    std::memcpy(out + sizeof row, &columns[kPayloads][record * payload_size], payload_size);
  }
  if (!std::ranges::all_of(numbers, &NumberReader::EndedExactly)) return Corrupt();
  return Ok{};
}

}  // namespace uctrace::store
