// The input is an event directory, which is loaded and analysed beside a real job's rank 0.
//
// Random changes would never pass zstd's checksum and the header's digest. So the input holds the
// sections unpacked, between separators, and they are packed here:
//   manifest | annotations | tables | MPI records | UCP records | UCT records
// and then, for each block of a trace:
//   header | shapes | times | durations | steps | payloads
// Parts too few for a block follow in the trace's file as they are.
// With fewer parts, the second is the MPI layer's file as it lies on disk.
#include <stdexcept>

#include "analysis/caveats.h"
#include "analysis/diagnosis.h"
#include "analysis/stack_groups.h"
#include "analysis/totals/statistics.h"
#include "model/bounds.h"
#include "store/catalog/process_history.h"
#include "store/format/bytes.h"
#include "store/format/compression.h"
#include "store/format/layout.h"
#include "store/format/section_file.h"
#include "store/format/snapshot_sections.h"
#include "store/store.h"
#include "store/trace/blocks.h"
#include "tests/fuzz/targets.h"
#include "tests/support/files.h"
#include "tests/support/sample_rank.h"

namespace uctrace::fuzz {
namespace {

namespace fs = std::filesystem;
using store::SectionKind;

constexpr std::string_view kSeparator = "\n<part>\n";
enum Part : uint8_t { kManifest, kDump, kTables, kFirstRecords };
constexpr size_t kParts = kFirstRecords + store::kStoredLayers.size();
constexpr size_t kColumns = 5;

std::vector<std::string> Split(std::string_view input) {
  std::vector<std::string> parts;
  for (size_t end = 0; (end = input.find(kSeparator)) != std::string_view::npos;) {
    parts.emplace_back(input.substr(0, end));
    input.remove_prefix(end + kSeparator.size());
  }
  parts.emplace_back(input);
  return parts;
}

// The content of a layer's file.
std::string Pack(const std::vector<std::string>& parts, size_t layer) {
  if (parts.size() < kParts) return layer == 0 && parts.size() > 1 ? parts[1] : "";
  std::vector<store::Section> sections;
  if (layer == 0) {
    sections = {{SectionKind::kDump, parts[kDump]}, {SectionKind::kTables, parts[kTables]}};
  }
  sections.push_back({SectionKind::kRecords, parts[kFirstRecords + layer]});
  return *store::EncodeSectionFile(/*dump_id=*/1, sections);
}

std::string PackTrace(const std::vector<std::string>& parts) {
  const Result<recorder::Snapshot> tables = store::DecodeTables(parts[kTables]);
  const model::TimeNs start_time = tables ? BoundedNs(tables->header.start.realtime_ns) : 0;
  std::string file;
  std::span rest = std::span(parts).subspan(kParts);
  for (; rest.size() > kColumns; rest = rest.subspan(1 + kColumns)) {
    std::string body;
    for (const std::string& column : rest.subspan(1, kColumns)) {
      const std::string frame = *store::Compress(column);
      store::AppendBytes(body, static_cast<uint32_t>(frame.size()));
      store::AppendBytes(body, static_cast<uint32_t>(column.size()));
      body += frame;
    }
    const auto header = store::ByteReader(rest[0]).Read<store::BlockHeader>(rest[0].size());
    store::AppendBlock(header, body, start_time, file);
  }
  for (const std::string& raw : rest) file += raw;
  return file;
}

// `process` has its tables.
void ReadHistory(model::Process process) {
  Result<store::ProcessHistory> history = store::ProcessHistory::Open(process.dump.directory);
  if (!history) throw std::logic_error("only the tables can be read");
  history->Outline();
  process.events.clear();
  process.texts.resize(1);
  for (store::HistoryPiece piece; history->Next(piece);) {
    for (model::Event event : piece.events) {
      if (process.op(event.op).kind == OpKind::kObjectRecord) {
        process.texts.push_back(piece.texts.at(std::exchange(event.extra, process.texts.size())));
      }
      process.events.push_back(event);
    }
  }
  test::Inspect(process);
}

void Analyse(const model::Job& job) {
  if (analysis::Diagnose(job).verdict.summary.empty()) throw std::logic_error("no verdict");
  analysis::MissingRanks(job);
  analysis::FindCaveats(job);
  const std::vector<analysis::ProcessIndex> both = {0, 1};
  analysis::GroupByStack(job, both);
  const analysis::Links links(job);
  analysis::CountTotals(job, links, both);
  for (const model::Event& event : job.processes[1].events) links.Link(1, event);
}

bool Run(std::string_view input) {
  static const test::ScratchDirectory scratch;
  static const model::Process first_rank =
      *store::LoadProcess(FixtureDumps().front(), recorder::Parts::kTables);
  const std::vector<std::string> parts = Split(input);
  // Made anew, because a file system may sync a file that is overwritten.
  const fs::path dump = scratch / "dump";
  fs::remove_all(dump);
  test::WriteFile(dump / store::kManifestFile, parts[kManifest]);
  for (size_t layer = 0; layer < store::kStoredLayers.size(); ++layer) {
    test::WriteFile(dump / store::BinaryFileName(store::kStoredLayers[layer]), Pack(parts, layer));
  }
  if (parts.size() > kParts) test::WriteFile(dump / store::kTraceFile, PackTrace(parts));

  const Result<store::Catalog> catalog = store::Scan({dump});
  if (!catalog || catalog->jobs.empty()) return false;
  Result<model::Job> job = store::LoadJob(
      catalog->jobs[0], {.parts = recorder::Parts::kTablesAndRings, .earlier = true});
  if (!job) return false;
  test::Inspect(job->processes.at(0));
  ReadHistory(job->processes.at(0));
  job->processes.insert(job->processes.begin(), first_rank);
  job->earlier.emplace(job->earlier.begin());
  Analyse(*job);
  return catalog->problems.empty();
}

std::string Unpacked(const fs::path& dump) {
  std::string input = test::ReadFile(dump / store::kManifestFile);
  const auto append = [&](Layer layer, SectionKind kind) {
    input += kSeparator;
    input += *store::SectionFile::Open(dump / store::BinaryFileName(layer))->Read(kind);
  };
  append(Layer::kMpi, SectionKind::kDump);
  append(Layer::kMpi, SectionKind::kTables);
  for (const Layer layer : store::kStoredLayers) append(layer, SectionKind::kRecords);
  return input;
}

std::string UnpackedTrace(const fs::path& dump) {
  const Result<store::File> file = store::File::OpenToRead(dump / store::kTraceFile);
  const model::TimeNs start_time = store::LoadProcess(dump, recorder::Parts::kTables)->start_time;
  std::string input;
  for (const auto& block : store::ReadTraceIndex(*file, file->size(), start_time).blocks) {
    input += kSeparator;
    store::AppendBytes(input, block.header);
    const std::string body = *file->Read(block.body_offset, block.header.size);
    for (store::ByteReader columns(body); columns.HasMore();) {
      const auto [stored_size, size] = columns.Read<std::array<uint32_t, 2>>();
      input += kSeparator;
      if (size > 0) input += *store::Decompress(columns.Take(stored_size), size);
    }
  }
  return input;
}

std::vector<std::string> Seeds() {
  const fs::path real = FixtureDumps().back();
  std::vector<std::string> seeds = {
      Unpacked(real), test::ReadFile(real / store::kManifestFile) + std::string(kSeparator) +
                          test::ReadFile(real / store::BinaryFileName(Layer::kMpi))};
  for (const char* name : {"format-1.1", "format-2.0"}) {
    const fs::path traced = FixtureDumps(name).back();
    seeds.push_back(Unpacked(traced) + UnpackedTrace(traced));
  }
  const test::ScratchDirectory work;
  for (const model::Dump& dump :
       {model::Dump{.reason = model::DumpReason::kStall, .stall_timeout = 1'000'000'000},
        model::Dump{.kind = model::DumpKind::kExit, .death = model::Death{.exit_code = 3}}}) {
    seeds.push_back(Unpacked(test::SampleRank(1).Publish(work.path(), dump)));
  }
  return seeds;
}

}  // namespace

const Target kDump = {Run, Seeds};

}  // namespace uctrace::fuzz
