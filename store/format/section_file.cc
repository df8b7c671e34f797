#include "store/format/section_file.h"

#include <fmt/core.h>

#include <algorithm>

#include "recorder/abi.h"
#include "recorder/digest.h"
#include "store/format/bytes.h"

namespace uctrace::store {
namespace {

constexpr std::string_view kMagic = "UCTDUMP\n";
constexpr uint32_t kMostSections = 1 << 16;
constexpr uint64_t kLargestSection = 2 * abi::kMaxSegmentBytes;
constexpr uint64_t kBestRatio = 1 << 15;  // zstd needs 4 bytes for a block of 128 KiB.

uint64_t DigestOf(FileHeader header, const std::vector<SectionEntry>& sections) {
  header.digest = 0;
  return recorder::DigestBytes(sections.data(), sections.size() * sizeof(SectionEntry),
                               recorder::DigestBytes(&header, sizeof header));
}

Error Truncated(uint64_t size, uint64_t wanted) {
  return {fmt::format("truncated: it has {} of at least {} bytes", size, wanted)};
}

Result<FileHeader> ReadHeader(const File& file) {
  const Result<std::string> bytes = file.Read(0, std::min(file.size(), sizeof(FileHeader)));
  if (!bytes) return bytes.error();
  if (!kMagic.starts_with(std::string_view(*bytes).substr(0, kMagic.size()))) {
    return Error{"not a uctrace dump"};
  }
  if (bytes->size() < sizeof(FileHeader)) return Truncated(bytes->size(), sizeof(FileHeader));
  const auto header = ByteReader(*bytes).Read<FileHeader>();
  if (header.major > kDumpFormatMajor) return NewerFormatError(header.major);
  if (header.section_count > kMostSections) return Error{"corrupt: it claims too many sections"};
  return header;
}

bool IsPlausible(const SectionEntry& section) {
  return section.stored_size <= kLargestSection && section.size <= kLargestSection &&
         section.size <= section.stored_size * kBestRatio;
}

}  // namespace

Error NewerFormatError(uint64_t major) {
  return {fmt::format("format {} needs a newer uctrace (this one reads format {})", major,
                      kDumpFormatMajor)};
}

Result<std::string> EncodeSectionFile(uint64_t dump_id, const std::vector<Section>& sections,
                                      Packing packing) {
  std::vector<SectionEntry> entries;
  std::string frames;
  for (const Section& section : sections) {
    const Result<std::string> frame = Compress(section.bytes, packing);
    if (!frame) return frame.error();
    entries.push_back({section.kind, 0, frame->size(), section.bytes.size()});
    frames += *frame;
  }
  FileHeader header{ByteReader(kMagic).Read<uint64_t>(),   kDumpFormatMajor, kDumpFormatMinor,
                    static_cast<uint32_t>(entries.size()), dump_id,          0};
  header.digest = DigestOf(header, entries);
  std::string bytes;
  AppendBytes(bytes, header);
  for (const SectionEntry& entry : entries) AppendBytes(bytes, entry);
  return bytes + frames;
}

Result<SectionFile> SectionFile::Open(const std::filesystem::path& path) {
  Result<File> file = File::OpenToRead(path);
  if (!file) return file.error();
  const Result<FileHeader> header = ReadHeader(*file);
  if (!header) return header.error();
  const uint64_t list_end = sizeof(FileHeader) + header->section_count * sizeof(SectionEntry);
  if (list_end > file->size()) return Truncated(file->size(), list_end);
  const Result<std::string> list = file->Read(sizeof(FileHeader), list_end - sizeof(FileHeader));
  if (!list) return list.error();
  std::vector<SectionEntry> sections;
  for (ByteReader reader(*list); reader.HasMore();) sections.push_back(reader.Read<SectionEntry>());
  if (header->digest != DigestOf(*header, sections) ||
      !std::ranges::all_of(sections, IsPlausible)) {
    return Error{"corrupt: its header fails its check"};
  }
  return SectionFile(std::move(*file), header->dump_id, std::move(sections));
}

uint64_t SectionFile::OffsetOf(size_t section) const {
  uint64_t offset = sizeof(FileHeader) + sections_.size() * sizeof(SectionEntry);
  for (size_t i = 0; i < section; ++i) offset += sections_[i].stored_size;
  return offset;
}

Status SectionFile::CheckLength() const {
  const uint64_t end = OffsetOf(sections_.size());
  if (end > file_.size()) return Truncated(file_.size(), end);
  return Ok{};
}

uint64_t SectionFile::LengthWithoutRecords() const {
  return OffsetOf(std::ranges::find(sections_, SectionKind::kRecords, &SectionEntry::kind) -
                  sections_.begin());
}

bool SectionFile::Has(SectionKind kind) const {
  return std::ranges::count(sections_, kind, &SectionEntry::kind) > 0;
}

Result<std::string> SectionFile::Read(SectionKind kind) const {
  const auto section = std::ranges::find(sections_, kind, &SectionEntry::kind);
  if (section == sections_.end()) return Error{"a section is missing: is it another layer's file?"};
  const uint64_t offset = OffsetOf(section - sections_.begin());
  if (offset + section->stored_size > file_.size()) return CheckLength().error();
  const Result<std::string> frame = file_.Read(offset, section->stored_size);
  if (!frame) return frame.error();
  return Decompress(*frame, section->size);
}

}  // namespace uctrace::store
