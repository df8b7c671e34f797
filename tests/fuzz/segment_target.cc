// The input is a segment, which goes the way that a daemon and its worker take with one.
#include <sys/mman.h>

#include <cstring>
#include <stdexcept>

#include "os/fd.h"
#include "recorder/reader.h"
#include "recorder/reader/outline.h"
#include "recorder/reader/record_fields.h"
#include "store/format/dump_section.h"
#include "store/format/layout.h"
#include "store/format/manifest.h"
#include "store/format/section_file.h"
#include "store/format/snapshot_sections.h"
#include "store/format/texts.h"
#include "tests/fuzz/targets.h"
#include "tests/support/annotated_rank.h"
#include "tests/support/check.h"
#include "tests/support/product.h"
#include "tests/support/sample_rank.h"

namespace uctrace::fuzz {
namespace {

// All of publishing but the files.
void Encode(const recorder::Snapshot& snapshot, const model::Process& process) {
  const auto fault = recorder::DecodeFaultContext(snapshot);
  store::StackcoreText(process, fault ? fault->maps : "");
  store::ManifestText(process);
  store::EncodeDumpSection(process);
  const std::string names = store::TraceDirectoryName(process) + store::StackcoreFileName(process);
  if (names.find('/') != std::string::npos) throw std::logic_error("a name leaves its directory");

  const Result<recorder::Snapshot> stored = store::DecodeTables(store::EncodeTables(snapshot));
  if (!stored) throw std::logic_error("its tables would not load: " + stored.error().message);
  const auto tight = store::DecodeTables(store::EncodeTables(snapshot, store::Packing::kTight));
  if (!tight || store::EncodeTables(*tight) != store::EncodeTables(*stored))
    throw std::logic_error("its tables would change in a compact dump");
  for (const store::RecordFile& file : store::RecordFilesOf(snapshot)) {
    if (!store::IsEventFileName(file.BinaryName())) throw std::logic_error("a name is not safe");
    store::RecordText(process, file);
    const std::string records = store::EncodeRecords(snapshot, *process.ops, file);
    if (const auto runs = store::DecodeRecords(records, *stored); !runs) {
      throw std::logic_error("its records would not load: " + runs.error().message);
    }
  }
}

bool Run(std::string_view input) {
  const os::ScopedFd fd(test::Check(memfd_create("segment", MFD_CLOEXEC), "memfd_create"));
  test::Check(write(fd.get(), input.data(), input.size()), "write");
  if (const auto outline = recorder::ReadOutline(fd.get())) test::Inspect(*outline);
  auto snapshot = recorder::TakeSnapshot(fd.get(), recorder::Parts::kTablesAndRings);
  if (!snapshot) return false;
  // Not the real time, or a finding could not be repeated.
  constexpr uint64_t kAge = test::SegmentBuilder::kSnapshotTicks;
  snapshot->taken = {kAge, kAge, test::SegmentBuilder::kStartTime + kAge};
  Result<model::Process> process = recorder::Decode(*snapshot);
  if (!process) return false;
  process->dump = {.kind = model::DumpKind::kStackcore,
                   .time = static_cast<model::TimeNs>(snapshot->taken.realtime_ns),
                   .death = model::Death{.signal = process->fault.value_or(model::Fault{}).signal}};
  test::Inspect(*process);
  for (const std::string& text : process->texts) recorder::ValuesIn(text);
  Encode(*snapshot, *process);
  return true;
}

// Without the unused room of its chunks, where a mutation would change nothing.
std::string SmallImage(recorder::Snapshot snapshot) {
  constexpr uint32_t kRingCapacity = 64;
  for (recorder::Chunk& chunk : snapshot.chunks) {
    const bool is_ring = chunk.header.table == abi::Table::kRing;
    chunk.header.capacity = is_ring ? kRingCapacity : static_cast<uint32_t>(chunk.size());
  }
  test::SegmentBuilder builder;
  builder.snapshot() = std::move(snapshot);
  return builder.Image();
}

// The same for a real segment, whose rows stay as the agent has packed them.
std::string Shrunk(const std::string& segment) {
  abi::Header header;
  std::memcpy(&header, segment.data(), sizeof header);
  std::string small = segment.substr(0, sizeof header);
  abi::ChunkHeader chunk;
  for (uint64_t at = sizeof header; at < header.used; at += chunk.size) {
    std::memcpy(&chunk, &segment[at], sizeof chunk);
    if (chunk.table == abi::Table::kCrashStack || chunk.table == abi::Table::kCrashMaps) continue;
    abi::ChunkHeader cut = chunk;
    cut.capacity = std::min<uint64_t>(chunk.used, chunk.capacity);
    if (chunk.table == abi::Table::kRing) cut.capacity = chunk.capacity;
    cut.size = sizeof cut + (uint64_t{cut.capacity} * cut.row_size + 63) / 64 * 64;
    small.append(reinterpret_cast<const char*>(&cut), sizeof cut);
    small.append(segment, at + sizeof cut, cut.size - sizeof cut);
  }
  header.used = small.size();
  std::memcpy(small.data(), &header, sizeof header);
  return small;
}

recorder::Snapshot SnapshotIn(const std::filesystem::path& dump) {
  const auto read = [&](Layer layer, store::SectionKind kind) {
    return *store::SectionFile::Open(dump / store::BinaryFileName(layer))->Read(kind);
  };
  recorder::Snapshot snapshot =
      *store::DecodeTables(read(Layer::kMpi, store::SectionKind::kTables));
  const std::string records = read(Layer::kUcp, store::SectionKind::kRecords);
  store::MergeRecords(*store::DecodeRecords(records, snapshot), snapshot);
  return snapshot;
}

std::vector<std::string> Seeds() {
  std::vector<std::string> seeds = {SmallImage(test::SampleRank().snapshot()),
                                    SmallImage(test::AnnotatedRank().snapshot())};
  for (const std::filesystem::path& dump : FixtureDumps()) {
    seeds.push_back(SmallImage(SnapshotIn(dump)));
  }
  for (const char* name : {"segments-1.1", "segments-2.0"}) {
    for (const auto& [file, bytes] : test::FixtureSegments(name)) seeds.push_back(Shrunk(bytes));
  }
  return seeds;
}

}  // namespace

const Target kSegment = {Run, Seeds};

}  // namespace uctrace::fuzz
