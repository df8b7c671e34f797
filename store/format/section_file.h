// The container of a .bin file: a header, a list of sections, and a zstd frame for each.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "model/result.h"
#include "store/file.h"
#include "store/format/compression.h"

namespace uctrace::store {

// Of event directories as a whole. The segment inside has a version of its own.
inline constexpr uint16_t kDumpFormatMajor = 2;
inline constexpr uint16_t kDumpFormatMinor = 1;

Error NewerFormatError(uint64_t major);

enum class SectionKind : uint32_t {
  kTables = 1,
  kDump = 2,
  kRecords = 3,
  kOutput = 4,
  kCompact = 5,  // It is empty, and says that this file has the records of all layers.
};

struct FileHeader {
  uint64_t magic;
  uint16_t major;
  uint16_t minor;
  uint32_t section_count;
  uint64_t dump_id;  // The same in all files of a dump.
  uint64_t digest;   // Of this header, with 0 here, and the SectionEntries that follow it.
};
static_assert(sizeof(FileHeader) == 32);

struct SectionEntry {
  SectionKind kind;
  uint32_t reserved;
  uint64_t stored_size;
  uint64_t size;  // Once it is decompressed.
};
static_assert(sizeof(SectionEntry) == 24);

struct Section {
  SectionKind kind;
  std::string bytes;
};

Result<std::string> EncodeSectionFile(uint64_t dump_id, const std::vector<Section>& sections,
                                      Packing packing = Packing::kFast);

class SectionFile {
 public:
  static Result<SectionFile> Open(const std::filesystem::path& path);

  uint64_t dump_id() const { return dump_id_; }

  // Fails if the file ends before its last section does. Earlier ones may still be readable.
  Status CheckLength() const;

  // How much of the file holds all that comes before its records.
  uint64_t LengthWithoutRecords() const;

  bool Has(SectionKind kind) const;
  Result<std::string> Read(SectionKind kind) const;

 private:
  SectionFile(File file, uint64_t dump_id, std::vector<SectionEntry> sections)
      : file_(std::move(file)), dump_id_(dump_id), sections_(std::move(sections)) {}
  uint64_t OffsetOf(size_t section) const;

  File file_;
  uint64_t dump_id_;
  std::vector<SectionEntry> sections_;
};

}  // namespace uctrace::store
