#include "store/format/snapshot_sections.h"

#include <algorithm>
#include <map>

#include "recorder/abi_application.h"
#include "recorder/reader/table_view.h"
#include "store/format/bytes.h"
#include "store/format/layout.h"

namespace uctrace::store {
namespace {

using abi::Table;
using recorder::Chunk;
using recorder::Snapshot;

struct TablesLead {
  uint32_t size;         // Of this struct.
  uint32_t header_size;  // Of the abi::Header that follows it.
  abi::ClockSample taken;
  uint64_t malformed_chunks;
  uint64_t by_column;  // 1 if the rows of each table of numbers are Transposed.
};

// Follows an abi::ChunkHeader.
struct ChunkLead {
  uint64_t rows;
  uint64_t first_position;
};

struct RunLead {
  uint32_t ring;  // Counts the rings of the tables section, from 0.
  uint32_t records;
};

bool IsRing(const Chunk& chunk) { return chunk.header.table == Table::kRing; }

// The stack window holds the application's data. The others are stored in better forms.
bool IsStored(Table table) {
  return table != Table::kCrashStack && table != Table::kCrashMaps && table != Table::kModules &&
         table != Table::kCrashScript && table != Table::kOutput;
}

// Its text is the application's, and explains nothing.
bool IsOfExceptionThatIsOver(const Chunk& chunk) {
  return chunk.header.table == Table::kException && chunk.size() > 0 &&
         recorder::RowAt<abi::ExceptionRow>(chunk, 0).state == abi::ExceptionState::kOver;
}

std::string_view RowBytes(const Chunk& chunk, size_t first, size_t count) {
  return {reinterpret_cast<const char*>(chunk.rows.data()) + first * chunk.header.row_size,
          count * chunk.header.row_size};
}

void AppendRows(std::string_view bytes, Chunk& chunk) {
  const auto* first = reinterpret_cast<const std::byte*>(bytes.data());
  chunk.rows.insert(chunk.rows.end(), first, first + bytes.size());
}

// The first byte of each of so many rows, then the second, and so on. The bytes of a column differ
// little, so they compress better.
std::string Transposed(std::string_view bytes, size_t rows) {
  std::string columns(bytes.size(), '\0');
  const size_t width = bytes.empty() ? 0 : bytes.size() / rows;
  for (size_t at = 0; at < bytes.size(); ++at) columns[at % width * rows + at / width] = bytes[at];
  return columns;
}

bool IsOfNumbers(const Chunk& chunk) { return chunk.header.table != Table::kOps; }

Layer FileOf(uint16_t op, const model::OpTable& ops) {
  const Layer layer = op < ops.size() ? ops[op].layer : Layer::kNone;
  return layer == Layer::kNone || layer == Layer::kApplication ? kStoredLayers.front() : layer;
}

bool MayHold(const RecordFile& file, const abi::ChunkHeader& ring) {
  if (file.layer == Layer::kNone) return true;
  if (file.layer != Layer::kApplication) return !abi::IsApplicationRing(ring);
  return abi::IsApplicationRing(ring) && file.ring == (abi::IsObjectRing(ring) ? ring.first_id : 0);
}

struct Placed {
  uint64_t offset;  // From the ring's first position.
  std::string_view row;
};

// Unless a file is missing, each place is taken once, and nothing needs sorting.
bool TryPlaceAll(const std::vector<Placed>& records, Chunk& ring) {
  std::vector<bool> taken(records.size());
  for (const Placed& record : records) {
    if (record.offset >= taken.size() || taken[record.offset]) return false;
    taken[record.offset] = true;
  }
  ring.rows.resize(records.size() * ring.header.row_size);
  for (const Placed& record : records) {
    record.row.copy(reinterpret_cast<char*>(ring.rows.data()) + record.offset * record.row.size(),
                    record.row.size());
  }
  return true;
}

}  // namespace

std::string EncodeTables(const Snapshot& snapshot, Packing packing) {
  const bool by_column = packing == Packing::kTight;
  std::string bytes;
  AppendBytes(bytes, TablesLead{sizeof(TablesLead), sizeof(abi::Header), snapshot.taken,
                                snapshot.malformed_chunks, by_column ? 1U : 0U});
  AppendBytes(bytes, snapshot.header);
  for (const Chunk& chunk : snapshot.chunks) {
    if (!IsStored(chunk.header.table) || IsOfExceptionThatIsOver(chunk)) continue;
    const size_t rows = IsRing(chunk) ? 0 : chunk.size();
    AppendBytes(bytes, chunk.header);
    AppendBytes(bytes, ChunkLead{rows, chunk.first_position});
    const std::string_view plain = RowBytes(chunk, 0, rows);
    bytes += by_column && IsOfNumbers(chunk) ? std::string_view(Transposed(plain, rows)) : plain;
  }
  return bytes;
}

Result<Snapshot> DecodeTables(std::string_view untrusted) {
  ByteReader reader(untrusted);
  const auto lead = reader.Read<TablesLead>(ByteReader(untrusted).Read<uint32_t>());
  Snapshot snapshot{.header = reader.Read<abi::Header>(lead.header_size),
                    .taken = lead.taken,
                    .parts = recorder::Parts::kTables,
                    .malformed_chunks = lead.malformed_chunks};
  while (reader.HasMore()) {
    Chunk chunk{reader.Read<abi::ChunkHeader>()};
    const auto chunk_lead = reader.Read<ChunkLead>();
    const std::string_view rows = reader.Take(chunk_lead.rows, chunk.header.row_size);
    chunk.first_position = chunk_lead.first_position;
    const bool by_column = lead.by_column != 0 && IsOfNumbers(chunk);
    if (!IsRing(chunk))
      AppendRows(by_column ? std::string_view(Transposed(rows, chunk.header.row_size)) : rows,
                 chunk);
    snapshot.chunks.push_back(std::move(chunk));
  }
  if (!reader.ok()) return Error{"corrupt: its tables end too early"};
  return snapshot;
}

std::string EncodeRecords(const Snapshot& snapshot, const model::OpTable& ops,
                          const RecordFile& file) {
  std::string bytes;
  uint32_t ring = 0;
  for (const Chunk& chunk : snapshot.chunks) {
    if (!IsRing(chunk)) continue;
    const uint32_t index = ring++;
    if (!MayHold(file, chunk.header)) continue;
    std::vector<size_t> chosen;
    for (size_t row = 0, rows = chunk.size(); row < rows; ++row) {
      if (file.layer == Layer::kApplication || file.layer == Layer::kNone ||
          FileOf(recorder::RowAt<abi::Record>(chunk, row).op, ops) == file.layer) {
        chosen.push_back(row);
      }
    }
    bytes.reserve(bytes.size() + sizeof(RunLead) +
                  chosen.size() * (sizeof(uint32_t) + chunk.header.row_size));
    AppendBytes(bytes, RunLead{index, static_cast<uint32_t>(chosen.size())});
    uint64_t position = chunk.first_position;
    for (const size_t row : chosen) {
      AppendBytes(bytes, static_cast<uint32_t>(chunk.PositionOf(row) - position));
      position = chunk.PositionOf(row);
    }
    for (const size_t row : chosen) bytes += RowBytes(chunk, row, 1);
  }
  return bytes;
}

Result<std::vector<RecordRun>> DecodeRecords(std::string_view untrusted, const Snapshot& snapshot) {
  std::vector<size_t> rings;
  for (size_t chunk = 0; chunk < snapshot.chunks.size(); ++chunk) {
    if (IsRing(snapshot.chunks[chunk])) rings.push_back(chunk);
  }
  std::vector<RecordRun> runs;
  ByteReader reader(untrusted);
  while (reader.HasMore()) {
    const auto lead = reader.Read<RunLead>();
    if (lead.ring >= rings.size()) return Error{"corrupt: it has records of an unknown thread"};
    const size_t chunk = rings[lead.ring];
    const std::string_view steps = reader.Take(lead.records, sizeof(uint32_t));
    runs.push_back(
        {chunk, steps, reader.Take(lead.records, snapshot.chunks[chunk].header.row_size)});
  }
  if (!reader.ok()) return Error{"corrupt: its records end too early"};
  return runs;
}

void MergeRecords(const std::vector<RecordRun>& runs, Snapshot& snapshot) {
  std::map<size_t, std::vector<Placed>> rings;
  for (const RecordRun& run : runs) {
    std::vector<Placed>& records = rings[run.chunk];
    ByteReader rows(run.rows);
    uint64_t offset = 0;
    for (ByteReader steps(run.steps); steps.HasMore();) {
      offset += steps.Read<uint32_t>();
      records.push_back({offset, rows.Take(snapshot.chunks[run.chunk].header.row_size)});
    }
  }
  for (auto& [index, records] : rings) {
    Chunk& ring = snapshot.chunks[index];
    if (TryPlaceAll(records, ring)) continue;
    std::ranges::stable_sort(records, {}, &Placed::offset);
    ring.rows.reserve(records.size() * ring.header.row_size);
    ring.positions.reserve(records.size());
    for (const Placed& record : records) {
      AppendRows(record.row, ring);
      ring.positions.push_back(ring.first_position + record.offset);
    }
  }
  snapshot.parts = recorder::Parts::kTablesAndRings;
}

}  // namespace uctrace::store
