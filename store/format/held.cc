// Dumps in another form than an event directory's: held in memory, or without their output.
#include "recorder/reader.h"
#include "store/format/bytes.h"
#include "store/format/compression.h"
#include "store/format/dump_section.h"
#include "store/format/layout.h"
#include "store/format/section_file.h"
#include "store/format/snapshot_sections.h"
#include "store/store.h"

namespace uctrace::store {
namespace {

constexpr uint64_t kLargestHeld = 256 << 20;

// Comes before one zstd frame with these parts.
struct Sizes {
  uint64_t tables;
  uint64_t dump;
  uint64_t output;
};

}  // namespace

Result<std::string> Hold(const recorder::Snapshot& snapshot, const model::Process& process) {
  const std::string tables = EncodeTables(snapshot);
  const std::string dump = EncodeDumpSection(process);
  const std::string output = EncodeOutput(process);
  const Result<std::string> frame = Compress(tables + dump + output);
  if (!frame) return frame.error();
  std::string held;
  AppendBytes(held, Sizes{tables.size(), dump.size(), output.size()});
  return held + *frame;
}

Result<HeldDump> Release(std::string_view held) {
  const auto sizes = ByteReader(held).Read<Sizes>();
  const uint64_t size = sizes.tables + sizes.dump + sizes.output;
  if (held.size() < sizeof sizes || size > kLargestHeld) return Error{"the held dump is corrupt"};
  const Result<std::string> bytes = Decompress(held.substr(sizeof sizes), size);
  if (!bytes) return bytes.error();
  ByteReader parts(*bytes);
  Result<recorder::Snapshot> snapshot = DecodeTables(parts.Take(sizes.tables));
  Result<model::Process> process = snapshot ? recorder::Decode(*snapshot) : snapshot.error();
  if (!process) return process.error();
  Status applied = ApplyDumpSection(parts.Take(sizes.dump), *process);
  if (applied) applied = ApplyOutput(std::string(parts.Take(sizes.output)), *process);
  if (!applied) return applied.error();
  return HeldDump{std::move(*snapshot), std::move(*process)};
}

bool MayHoldOutput(std::string_view file_name) {
  return file_name == BinaryFileName(kStoredLayers.front());
}

bool HoldsOutput(const std::filesystem::path& path) {
  const Result<SectionFile> file = SectionFile::Open(path);
  return !file || file->Has(SectionKind::kOutput);
}

Result<std::string> WithoutOutput(const std::filesystem::path& path) {
  const Result<SectionFile> file = SectionFile::Open(path);
  if (!file) return file.error();
  std::vector<Section> sections;
  for (const auto kind : {SectionKind::kDump, SectionKind::kTables, SectionKind::kRecords}) {
    Result<std::string> bytes = file->Read(kind);
    if (!bytes) return bytes.error();
    sections.push_back({kind, std::move(*bytes)});
  }
  return EncodeSectionFile(file->dump_id(), sections);
}

}  // namespace uctrace::store
