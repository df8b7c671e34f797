// The part of the segment's layout that holds what the application says through uctrace.h. The
// rules of abi.h apply.
//
// Its records lie in rings of their own, whose ChunkHeader::thread is 0, so that they neither push
// out MPI's history nor pass for progress. A ring is known by its ChunkHeader::first_id.
//  - Each thread that marks points or regions has one. Another thread may take it over.
//  - Each trace object has one, whose rows are a Record and then Record::bytes of payload.
// In both, Record::call is the id of the writing thread.
//
// Any thread writes to an object, so there `used` counts the records that were begun, and a record
// is whole only if its ApplicationFields::value is its Seal.
#pragma once

#include <cstdint>
#include <cstring>
#include <span>

#include "recorder/abi.h"
#include "recorder/digest.h"

namespace uctrace::abi {

inline constexpr uint32_t kMaxLabelBytes = 127;
inline constexpr uint32_t kMaxPayloadBytes = 1024;
inline constexpr uint32_t kMaxObjects = 64;

inline bool IsApplicationRing(const ChunkHeader& chunk) {
  return chunk.table == Table::kRing && chunk.thread == 0;
}

inline bool IsObjectRing(const ChunkHeader& chunk) {
  return IsApplicationRing(chunk) && chunk.row_size > sizeof(Record);
}

// Of a point or a region, or the name of an object.
struct LabelRow {
  char text[kMaxLabelBytes + 1];
};

struct Uint128 {
  uint64_t low;
  uint64_t high;

  unsigned __int128 value() const { return static_cast<unsigned __int128>(high) << 64 | low; }
  void Add(unsigned __int128 amount) {
    const unsigned __int128 sum = value() + amount;
    *this = {static_cast<uint64_t>(sum), static_cast<uint64_t>(sum >> 64)};
  }
};

// In ticks.
struct Durations {
  uint64_t least;
  uint64_t most;
  Uint128 sum;
  Uint128 squares;
};

struct Values {
  double least;
  double most;
  double mean;
  double squares;  // The sum of the squared deviations from the mean.
};

// A sequence counter would never hold still for a reader, and a writer that died halfway would
// leave nothing. So there are two of these, written in turn, and each can be checked alone.
struct Summary {
  uint64_t count;
  union {
    Durations region;
    Values point;
  };
  uint64_t check;

  // 0 for one that is all zeroes.
  uint64_t Check() const {
    return count * 0x9e3779b97f4a7c15 + region.least * 0xbf58476d1ce4e5b9 +
           region.most * 0x94d049bb133111eb + region.sum.low * 0xd6e8feb86659fd93 +
           region.sum.high * 0xff51afd7ed558ccd + region.squares.low * 0xc4ceb9fe1a85ec53 +
           region.squares.high * 0x632be59bd9b4e019;
  }
};
static_assert(sizeof(Summary) == 64);

// Per thread: the lifetime totals of a label's points, or of its regions.
struct LabelTotalRow {
  uint32_t label;
  OpKind kind;
  uint8_t reserved[3];
  uint32_t ring;        // The thread's; 0 if it has none.
  int32_t tid;          // Word: the last thread to use the row.
  uint64_t open;        // Word: regions that have begun and not ended.
  uint64_t open_since;  // Word: of the outermost of those. Precedes `open`.
  uint64_t unmatched;   // Counter: ends without a beginning.
  uint64_t reserved2[3];
  Summary summaries[2];  // The one with count n is at n % 2.

  // Null if neither is whole.
  const Summary* Newest() const {
    const Summary* newest = nullptr;
    for (const Summary& summary : summaries) {
      if (summary.check != summary.Check()) continue;
      if (newest == nullptr || summary.count > newest->count) newest = &summary;
    }
    return newest;
  }
};
static_assert(sizeof(LabelTotalRow) == 192);

struct ObjectRow {
  uint32_t label;
  uint32_t ring;
  uint32_t size;       // Of a typed record, or the most of a text.
  uint32_t typed;      // 0 or 1.
  uint64_t cut_short;  // Counter: texts that were longer.
  char fields[1000];   // As the program declared them; see recorder/reader/record_fields.h.
};
static_assert(sizeof(ObjectRow) == 1024);

// Of an object's record at this position in its ring. `padded` is its payload, and zeroes up to a
// multiple of 8 bytes.
inline uint64_t Seal(uint64_t position, const Record& record, std::span<const std::byte> padded) {
  using recorder::Mix;
  uint64_t seal = Mix(Mix(position, record.time), uint64_t{record.site} << 32 | record.call);
  seal = Mix(Mix(seal, record.bytes << 16 | record.op), record.application.label);
  for (size_t at = 0; at + sizeof(uint64_t) <= padded.size(); at += sizeof(uint64_t)) {
    uint64_t word = 0;
    std::memcpy(&word, &padded[at], sizeof word);
    seal = Mix(seal, word);
  }
  return seal;
}

constexpr uint64_t PaddedSize(uint64_t bytes) { return (bytes + 7) / 8 * 8; }

}  // namespace uctrace::abi
