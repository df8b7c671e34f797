// Trace objects. Their writers share nothing but a counter, and none ever waits for another.
#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <span>
#include <string_view>

#include "agent/layers/application/entries.h"
#include "agent/layers/application/guard.h"
#include "agent/layers/application/labels.h"
#include "agent/layers/application/sites.h"
#include "recorder/abi_application.h"
#include "recorder/clock.h"
#include "recorder/ring_writer.h"

struct uctrace_object {
  uctrace::abi::ObjectRow* row;
  uctrace::abi::ChunkHeader* ring;
  // These repeat the segment, and are not on the cache line for which the writers compete.
  uint32_t id;
  uint32_t label;
  uint32_t size;
  uint32_t row_size;
  uint32_t capacity;
  bool typed;
};

namespace uctrace::agent::application {
namespace {

constexpr uint32_t kDefaultLength = 192;
constexpr uint32_t kDefaultCapacity = 1024;
constexpr size_t kTracedBytes = 1 << 20;
constexpr uint32_t kLargestRing = 16 << 20;

constinit recorder::TableWriter<abi::ObjectRow> object_rows(segment, abi::Table::kObjects,
                                                            recorder::InSpareRoom{});
std::array<uctrace_object, abi::kMaxObjects> objects;
std::atomic<uint32_t> object_count{0};
std::atomic<bool> full{false};

struct Shape {
  uint32_t label;
  uint32_t size;
  bool typed;
  std::string_view fields;
};

uctrace_object* FindObject(uint32_t label) {
  const std::span made(objects.data(), object_count.load(std::memory_order_acquire));
  const auto found = std::ranges::find(made, label, &uctrace_object::label);
  return found == made.end() ? nullptr : &*found;
}

uint32_t CapacityFor(size_t records, uint32_t row_size) {
  const uint32_t most = std::bit_floor(kLargestRing / row_size);
  if (records >= most) return most;
  uint32_t wanted = records == 0 ? kDefaultCapacity : records + abi::kMostUnpublished;
  // It must last until the drainer looks again.
  if (IsTraced())
    wanted = std::max<uint32_t>(
        wanted, std::min(std::bit_floor(LaterRingBytes()), kTracedBytes) / row_size);
  return std::clamp(std::bit_ceil(wanted), recorder::kLeastRingCapacity, most);
}

uctrace_object* TryAddObject(const Shape& shape, size_t records) {
  if (full) return nullptr;
  const SlowPath slow;
  if (uctrace_object* object = FindObject(shape.label); object != nullptr || !slow || full)
    return object;
  const auto row_size = static_cast<uint32_t>(sizeof(abi::Record) + abi::PaddedSize(shape.size));
  abi::ChunkHeader* ring =
      object_rows.TryMakeRoom(1)
          ? TryAddRing(row_size, CapacityFor(records, row_size), TextOf(shape.label))
          : nullptr;
  if (ring == nullptr) {
    full = true;
    return nullptr;
  }
  abi::ObjectRow row{shape.label, ring->first_id, shape.size, shape.typed ? 1U : 0U};
  shape.fields.copy(row.fields, shape.fields.size());
  const auto added = object_rows.TryAdd(row);
  uctrace_object& object = objects[object_count] = {
      added.row, ring, added.id, shape.label, shape.size, row_size, ring->capacity, shape.typed};
  full = ++object_count == objects.size();
  return &object;
}

// The caller's records are read with the object's size.
bool Fits(const uctrace_object& object, const Shape& shape) {
  if (object.typed != shape.typed) return false;
  return !shape.typed || (object.size == shape.size && object.row->fields == shape.fields);
}

// A row is made whole here first, so that a bad pointer faults before a place is taken.
struct Row {
  abi::Record record;
  char payload[abi::kMaxPayloadBytes + 2];  // With the first byte that is cut off, and a NUL.
};

bool MayWrite(const uctrace_object* object, bool typed, const void* data) {
  if (!TryEnter()) return false;
  const bool fits = object != nullptr && object->typed == typed && data != nullptr;
  if (!fits) CountDrop();
  return fits;
}

void Append(const uctrace_object& object, Row& row, size_t length, const Caller& caller) {
  if (length > object.size) {
    recorder::AddShared(object.row->cut_short, 1);
    length = CutLength(row.payload, object.size);
  }
  memset(row.payload + length, 0, object.row_size - sizeof row.record - length);
  const uint32_t site = SiteFor(Op::kObjectRecord, caller);
  const uint64_t now = recorder::ReadTicks(segment.header().clock);
  row.record = {now, IdOf(Op::kObjectRecord), 0, 0, site, static_cast<uint32_t>(own_tid), length};
  row.record.application = {.label = object.label, .object = object.id};
  const uint64_t position = recorder::AddShared(object.ring->used, 1) - 1;
  row.record.application.value = abi::Seal(
      position, row.record, std::as_bytes(std::span(row.payload, abi::PaddedSize(length))));
  const uint64_t offset = (position & (object.capacity - 1)) * object.row_size;
  memcpy(recorder::RowsOf<std::byte>(object.ring) + offset, &row, object.row_size);
}

}  // namespace

uctrace_object* Open(const char* name, size_t name_length, size_t records, size_t size,
                     const char* fields, size_t fields_length) {
  if (!TryEnter()) return nullptr;
  Shape shape{.label = LabelFor(name, name_length), .typed = fields != nullptr};
  if (!shape.typed && size == 0) size = kDefaultLength;
  shape.size = static_cast<uint32_t>(std::min<size_t>(size, abi::kMaxPayloadBytes));
  if (shape.typed) {
    constexpr size_t kLongest = sizeof abi::ObjectRow::fields - 1;
    shape.fields = {fields, strnlen(fields, std::min(fields_length, kLongest))};
  }
  uctrace_object* object = nullptr;
  if (shape.label != 0 && (!shape.typed || (size != 0 && size == shape.size))) {
    object = FindObject(shape.label);
    if (object == nullptr) object = TryAddObject(shape, records);
  }
  if (object != nullptr && Fits(*object, shape)) return object;
  CountDrop();
  return nullptr;
}

void Print(uctrace_object* object, const char* text, size_t length, void (*via)()) {
  if (!MayWrite(object, false, text)) return;
  Row row;
  length = strnlen(text, std::min<size_t>(length, object->size + 1));
  memcpy(row.payload, text, length);
  Append(*object, row, length, UCTRACE_CALLER(via));
}

void Format(uctrace_object* object, const void* site, const char* format, va_list arguments) {
  if (!MayWrite(object, false, format)) return;
  Row row;
  const int saved = errno;
  const int length = vsnprintf(row.payload, object->size + 2, format, arguments);
  errno = saved;
  length < 0 ? CountDrop() : Append(*object, row, length, {site});
}

void Record(uctrace_object* object, const void* record, void (*via)()) {
  if (!MayWrite(object, true, record)) return;
  Row row;
  memcpy(row.payload, record, object->size);
  Append(*object, row, object->size, UCTRACE_CALLER(via));
}

}  // namespace uctrace::agent::application
