#include "store/trace/blocks.h"

#include <algorithm>
#include <optional>

#include "recorder/digest.h"
#include "recorder/reader/table_view.h"
#include "store/format/bytes.h"
#include "store/format/compression.h"

namespace uctrace::store {
namespace {

constexpr std::string_view kMagic = "UCTB";
constexpr uint32_t kLargestBody = 2 << 20;
constexpr uint64_t kSearchWindow = 64 << 10;

uint32_t DigestOf(const BlockHeader& header, model::TimeNs start_time) {
  return static_cast<uint32_t>(
      recorder::DigestBytes(&header, offsetof(BlockHeader, digest), start_time));
}

std::optional<BlockHeader> TryParseHeader(std::string_view untrusted, model::TimeNs start_time) {
  if (untrusted.size() < sizeof(BlockHeader) || !untrusted.starts_with(kMagic)) return std::nullopt;
  const auto header = ByteReader(untrusted).Read<BlockHeader>();
  if (header.digest != DigestOf(header, start_time) || header.size > kLargestBody) {
    return std::nullopt;
  }
  return header;
}

std::optional<Progress> TryParseProgress(std::string_view untrusted, uint64_t offset,
                                         model::TimeNs start_time) {
  const std::optional<BlockHeader> header = TryParseHeader(untrusted, start_time);
  if (!header || header->records > kMostTracedRings ||
      (header->kind != BlockKind::kProgress && header->kind != BlockKind::kProgressAtLimit)) {
    return std::nullopt;
  }
  const Result<std::string> body = Decompress(untrusted.substr(sizeof *header, header->size),
                                              header->records * sizeof(RingProgress));
  if (!body) return std::nullopt;
  Progress progress{offset + sizeof *header + header->size,
                    header->kind == BlockKind::kProgressAtLimit};
  for (ByteReader reader(*body); reader.HasMore();) {
    const auto ring = reader.Read<RingProgress>();
    if (ring.whole_since > ring.next || ring.kept > ring.next) return std::nullopt;
    progress.rings.push_back(ring);
  }
  return progress;
}

// The first offset from `from` on at which a block may begin, or `end`.
uint64_t FindMagic(const File& file, uint64_t from, uint64_t end, model::TimeNs start_time) {
  for (; from + sizeof(BlockHeader) <= end; from += kSearchWindow) {
    const auto window = file.Read(from, std::min(kSearchWindow + sizeof(BlockHeader), end - from));
    if (!window) continue;
    const std::string_view bytes = *window;
    for (size_t at = bytes.find(kMagic); at < kSearchWindow; at = bytes.find(kMagic, at + 1)) {
      if (TryParseHeader(bytes.substr(at), start_time)) return from + at;
    }
  }
  return end;
}

}  // namespace

BlockHeader DescribeRows(const recorder::Chunk& rows, const model::OpTable& ops) {
  BlockHeader header{.kind = BlockKind::kRecords,
                     .records = static_cast<uint32_t>(rows.size()),
                     .row_size = rows.header.row_size,
                     .position = rows.PositionOf(0),
                     .earliest = UINT64_MAX};
  const size_t known_ops = ops.size();
  for (size_t index = 0; index < header.records; ++index) {
    const auto record = recorder::RowAt<abi::Record>(rows, index);
    const model::Op& op = ops[record.op < known_ops ? record.op : 0];
    const bool timed = op.layer == Layer::kMpi || model::IsOtherLayer(op.layer);
    const uint64_t written = record.time + (timed ? record.mpi.duration : 0);
    if (index == 0) header.first_written = written;
    header.earliest = std::min(header.earliest, record.time);
    header.latest = std::max(header.latest, record.time);
    header.last_written = std::max(header.last_written, written);
    if (op.kind == OpKind::kThreadChange && header.writer == 0) {
      header.writer = static_cast<int32_t>(record.mpi.extra);
    }
  }
  return header;
}

void AppendBlock(BlockHeader header, std::string_view body, model::TimeNs start_time,
                 std::string& out) {
  header.magic = ByteReader(kMagic).Read<uint32_t>();
  header.size = static_cast<uint32_t>(body.size());
  header.digest = DigestOf(header, start_time);
  AppendBytes(out, header);
  out += body;
}

Status AppendProgress(const Progress& progress, model::TimeNs start_time, std::string& out) {
  std::string rings;
  for (const RingProgress& ring : progress.rings) AppendBytes(rings, ring);
  const Result<std::string> body = Compress(rings);
  if (!body) return body.error();
  AppendBlock({.kind = progress.at_limit ? BlockKind::kProgressAtLimit : BlockKind::kProgress,
               .records = static_cast<uint32_t>(progress.rings.size())},
              *body, start_time, out);
  return Ok{};
}

Progress FindProgress(const File& file, uint64_t bytes, model::TimeNs start_time) {
  const uint64_t end = std::min(bytes, file.size());
  // It is at the very end, unless a write was under way.
  for (const uint64_t length : {uint64_t{4096}, kLongestWrite + 2 * kLargestBody}) {
    const uint64_t from = end - std::min(end, length);
    const Result<std::string> window = file.Read(from, end - from);
    if (!window) break;
    const std::string_view tail = *window;
    for (size_t at = tail.rfind(kMagic); at != std::string_view::npos;
         at = tail.substr(0, at).rfind(kMagic)) {
      if (auto progress = TryParseProgress(tail.substr(at), from + at, start_time)) {
        return std::move(*progress);
      }
    }
  }
  return {};
}

TraceIndex ReadTraceIndex(const File& file, uint64_t bytes, model::TimeNs start_time) {
  TraceIndex index;
  const auto note_damage = [&](uint64_t from, uint64_t to) {
    index.unreadable_bytes += to - from;
    index.end_of_damage = to;
  };
  const uint64_t end = std::min(bytes, file.size());
  for (uint64_t offset = 0; offset < end;) {
    const Result<std::string> lead = file.Read(offset, sizeof(BlockHeader));
    const std::optional<BlockHeader> header =
        lead ? TryParseHeader(*lead, start_time) : std::nullopt;
    const uint64_t body = offset + sizeof(BlockHeader);
    if (!header || body + header->size > end) {
      const uint64_t next = FindMagic(file, offset + 1, end, start_time);
      note_damage(std::exchange(offset, next), next);
      continue;
    }
    if (header->kind == BlockKind::kRecords) index.blocks.push_back({body, *header});
    offset = body + header->size;
  }
  if (end < bytes) note_damage(end, bytes);
  return index;
}

}  // namespace uctrace::store
