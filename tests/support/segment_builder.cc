#include "tests/support/segment_builder.h"

#include <algorithm>
#include <cstring>
#include <stdexcept>
#include <utility>
#include <vector>

#include "agent/ops.h"
#include "model/facts.h"
#include "recorder/packing.h"
#include "recorder/reader/table_view.h"
#include "store/store.h"

namespace uctrace::test {
namespace {

using abi::Table;
using recorder::Chunk;

constexpr char kProgram[] = "/opt/app/bin/app";
constexpr uint64_t kProgramBase = 0x5555'0000'0000;
constexpr uint64_t kProgramBytes = 1 << 24;
constexpr int32_t kRanksPerHost = 64;

template <typename T>
T ValueOf(Result<T> result) {
  if (!result) throw std::runtime_error(result.error().message);
  return std::move(*result);
}

std::vector<abi::OpRow> AgentOps() {
  std::vector<abi::OpRow> rows;
  for (const agent::OpInfo& op : std::span(agent::kOps).subspan(1)) {
    rows.push_back({{}, op.layer, op.kind, op.traits});
    std::string_view(op.name).copy(rows.back().name, sizeof rows.back().name - 1);
  }
  return rows;
}

template <typename From, typename Pack>
void PackRows(Chunk& chunk, Pack pack) {
  std::vector<std::byte> rows;
  for (size_t index = 0; index < chunk.size(); ++index) {
    const auto packed = pack(recorder::RowAt<From>(chunk, index));
    const std::span bytes = std::as_bytes(std::span(&packed, 1));
    rows.insert(rows.end(), bytes.begin(), bytes.end());
  }
  chunk.rows = std::move(rows);
  chunk.header.row_size = sizeof(std::invoke_result_t<Pack, From>);
}

abi::LiveRequest PackRequest(const abi::RequestRow& row) {
  const abi::Record call{row.time, row.op,   0,         0,
                         row.site, row.call, row.bytes, {{0, row.comm, row.peer, row.tag}}};
  return {.sequence = row.sequence,
          .state = row.state,
          .cancelled = row.cancelled,
          .waiter = row.waiter,
          .call = abi::PackMpi(call),
          .number = row.number,
          .buffer = row.buffer,
          .handle = row.handle,
          .send_state = row.send_state};
}

// The chunk with the rows that the agent writes, where a snapshot has them unpacked.
Chunk Packed(Chunk chunk, const recorder::Snapshot& snapshot) {
  const auto pack = [&](const abi::Record& record) {
    for (const Chunk& ops : snapshot.chunks) {
      const uint32_t index = record.op - ops.header.first_id;
      if (ops.header.table != Table::kOps || index >= ops.size()) continue;
      const Layer layer = recorder::RowAt<abi::OpRow>(ops, index).layer;
      if (layer == Layer::kUcp || layer == Layer::kUct) return abi::PackUcx(record);
    }
    return abi::PackMpi(record);
  };
  if (chunk.header.table == Table::kRing && chunk.header.thread != 0) {
    PackRows<abi::Record>(chunk, pack);
  } else if (chunk.header.table == Table::kRequests) {
    chunk.header.table = Table::kLiveRequests;
    PackRows<abi::RequestRow>(chunk, PackRequest);
  } else if (chunk.header.table == Table::kThread) {
    PackRows<abi::ThreadRow>(chunk, [&](abi::ThreadRow row) {
      if (std::exchange(row.packed, 1) == 0) {
        row.packed_call = pack(row.call);
        row.packed_receive = pack(row.receive);
      }
      return row;
    });
  }
  return chunk;
}

// The chunk as it lies in a segment: a ring's records go to their positions.
std::string ImageOf(const Chunk& chunk) {
  abi::ChunkHeader header = chunk.header;
  header.size = (sizeof header + uint64_t{header.capacity} * header.row_size + 63) / 64 * 64;
  std::string bytes(header.size, '\0');
  std::memcpy(bytes.data(), &header, sizeof header);
  for (size_t row = 0; row < chunk.size(); ++row) {
    const uint64_t index = chunk.PositionOf(row) % header.capacity;
    std::memcpy(&bytes[sizeof header + index * header.row_size], &chunk.rows[row * header.row_size],
                header.row_size);
  }
  return bytes;
}

}  // namespace

SegmentBuilder::SegmentBuilder(int32_t rank, int32_t world_size, std::string_view job_key) {
  const int32_t pid = 1000 + rank;
  header() = {
      .preamble = {abi::kSegmentMagic, abi::kFormatMajor, abi::kFormatMinor, sizeof(abi::Header)},
      .start = {0, 0, kStartTime},
      .clock = abi::Clock::kMonotonicNs,
      .pid = pid,
      .loader_pid = pid,
      .loader_pgid = pid,
      .loader_time_ns = kStartTime,
      .rank = rank,
      .world_size = world_size,
      .mpi_phase = MpiPhase::kRunning};
  snapshot_.taken = {kSnapshotTicks, kSnapshotTicks, kStartTime + kSnapshotTicks};

  static const std::vector<abi::OpRow> ops = AgentOps();
  AddRows(Table::kOps, sizeof(abi::OpRow), std::as_bytes(std::span(ops)), 0);
  Add(Table::kModules, abi::ModuleRow{kProgramBase,
                                      kProgramBase,
                                      kProgramBase + kProgramBytes,
                                      String(kProgram),
                                      4,
                                      {0xde, 0xad, 0xbe, 0xef}});
  SetFact(fact::kHost, "node" + std::to_string(rank / kRanksPerHost));
  SetFact(fact::kProgram, kProgram);
  SetFact(fact::kJobKey, job_key);
  for (const char* layer : {fact::kMpiLayer, fact::kUcpLayer, fact::kUctLayer}) {
    SetFact(layer, fact::kRecorded);
  }
}

uint32_t SegmentBuilder::AddRows(Table table, uint32_t row_size, std::span<const std::byte> rows,
                                 uint32_t thread) {
  std::vector<Chunk>& chunks = snapshot_.chunks;
  const auto last = std::find_if(chunks.rbegin(), chunks.rend(),
                                 [&](const Chunk& chunk) { return chunk.header.table == table; });
  Chunk* chunk = last == chunks.rend() ? nullptr : &*last;
  const uint32_t id = chunk == nullptr ? 1 : chunk->header.first_id + chunk->header.capacity;
  if (chunk == nullptr || chunk->header.thread != thread || chunk->header.row_size != row_size) {
    chunks.push_back({{.table = table, .row_size = row_size, .first_id = id, .thread = thread}});
    chunk = &chunks.back();
  }
  chunk->rows.insert(chunk->rows.end(), rows.begin(), rows.end());
  chunk->header.used = chunk->header.capacity = chunk->size();
  return id;
}

uint16_t SegmentBuilder::Op(std::string_view name) {
  const auto* found = std::ranges::find(agent::kOps, name, &agent::OpInfo::name);
  if (found == agent::kOps.end()) throw std::runtime_error("no op " + std::string(name));
  return found - agent::kOps.begin();
}

uint32_t SegmentBuilder::String(std::string_view text) {
  const std::string ended = std::string(text) + '\0';
  return AddRows(Table::kStrings, 1, std::as_bytes(std::span(ended)), 0);
}

void SegmentBuilder::SetFact(std::string_view key, std::string_view value) {
  Add(Table::kFacts, abi::FactRow{String(key), String(value)});
}

uint32_t SegmentBuilder::Site(std::string_view op, std::string_view file, uint32_t line,
                              uint64_t count) {
  const uint64_t address = kProgramBase + 16 * (lines_.size() + 1);
  lines_[address] = {"main", std::string(file), line};
  const uint32_t id = Add(Table::kSites, abi::SiteRow{address, Op(op), 0, 0, count}, 1);
  site_ops_[id] = Op(op);
  return id;
}

abi::Record SegmentBuilder::Call(uint32_t site, uint64_t ticks, int32_t peer, int32_t tag,
                                 uint64_t bytes) {
  abi::Record record{ticks, site_ops_.at(site), 0, 0, site, ++calls_, bytes};
  record.mpi = {0, kWorldComm, peer, tag};
  return record;
}

void SegmentBuilder::AddWorld(abi::CommRow row) {
  row.comm = kWorldComm;
  row.identity = 1;
  row.members =
      Add(Table::kRanges, abi::RangeRow{0, 1, static_cast<uint32_t>(header().world_size)});
  row.member_ranges = 1;
  Add(Table::kComms, row);
}

uint32_t SegmentBuilder::AddThread(abi::ThreadRow row) {
  if (row.tid == 0) row.tid = header().pid;
  Add(Table::kThread, row, ++slots_);
  snapshot_.chunks.push_back({{.table = Table::kRing,
                               .row_size = sizeof(abi::Record),
                               .capacity = kRingCapacity,
                               .thread = slots_}});
  return slots_;
}

void SegmentBuilder::Append(const abi::Record& record, uint32_t slot) {
  const auto ring = std::ranges::find_if(snapshot_.chunks, [&](const Chunk& chunk) {
    return chunk.header.table == Table::kRing && chunk.header.thread == slot;
  });
  if (ring == snapshot_.chunks.end()) throw std::runtime_error("AddThread comes before Append");
  const std::span<const std::byte> bytes = std::as_bytes(std::span(&record, 1));
  ring->rows.insert(ring->rows.end(), bytes.begin(), bytes.end());
  ++ring->header.used;
  if (ring->size() <= kRingCapacity - abi::kMostUnpublished) return;
  ring->rows.erase(ring->rows.begin(), ring->rows.begin() + sizeof record);
  ++ring->first_position;
}

std::string SegmentBuilder::Image() const {
  abi::Header header = snapshot_.header;
  std::string bytes(sizeof header, '\0');
  for (const Chunk& chunk : snapshot_.chunks) {
    bytes += ImageOf(header.preamble.major == 1 ? chunk : Packed(chunk, snapshot_));
  }
  header.used = bytes.size();
  std::memcpy(bytes.data(), &header, sizeof header);
  return bytes;
}

model::Process SegmentBuilder::Decode(model::Dump dump) const {
  model::Process process = ValueOf(recorder::Decode(snapshot_));
  for (model::Site& site : process.sites) {
    const auto line = lines_.find(site.frame.pc);
    if (line != lines_.end()) site.frame.locations = {line->second};
  }
  if (dump.time == 0) dump.time = static_cast<model::TimeNs>(snapshot_.taken.realtime_ns);
  if (dump.pid == 0) dump.pid = process.own_pid;
  process.dump = std::move(dump);
  return process;
}

std::filesystem::path SegmentBuilder::Publish(const std::filesystem::path& work_path,
                                              model::Dump dump) const {
  return ValueOf(store::Publish(work_path, snapshot_, Decode(std::move(dump)), ""));
}

}  // namespace uctrace::test
