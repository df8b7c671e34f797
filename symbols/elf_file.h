// An ELF file that a recorded process named, and so may be anything by now.
#pragma once

#include <gelf.h>
#include <sys/stat.h>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "model/result.h"

namespace uctrace::symbols {

// The kernel's name for the code that it maps into every process.
inline constexpr char kVdso[] = "[vdso]";

// From now on a file is looked for first below this directory, the root of a process that has
// mounts of its own. -1 ends that.
void LookFirstBelow(int root_fd);

class ElfFile {
 public:
  // Opens only regular files, so it never waits on a FIFO or disturbs a device. The vDSO is read
  // from this process's own copy.
  static Result<std::unique_ptr<ElfFile>> Open(const std::filesystem::path& path);

  // Also fails if the file's build id is not the given one.
  static Result<std::unique_ptr<ElfFile>> Open(const std::filesystem::path& path,
                                               const std::string& build_id);

  ~ElfFile();
  ElfFile(const ElfFile&) = delete;
  ElfFile& operator=(const ElfFile&) = delete;

  Elf* elf() const { return elf_; }
  const std::filesystem::path& path() const { return path_; }
  const std::string& build_id() const { return build_id_; }
  uint64_t inode() const { return status_.st_ino; }
  const std::vector<GElf_Phdr>& segments() const { return segments_; }
  std::span<const std::byte> bytes() const;

  // Null if there is none with content in this file.
  Elf_Scn* FindSection(std::string_view name) const;

  // The loaded segment whose bytes in the file include this ELF address, or null.
  const GElf_Phdr* SegmentAt(uint64_t address) const;

  // From an ELF address to the end of its segment.
  std::span<const std::byte> BytesAt(uint64_t address) const;

  // The file is mapped, so after it has been overwritten it must not be read any more.
  bool Changed() const;

 private:
  ElfFile() = default;
  Status Map();
  Status CopyVdso();

  std::filesystem::path path_;
  struct stat status_ {};
  std::vector<char> image_;  // Only for the vDSO.
  Elf* elf_ = nullptr;
  std::string build_id_;
  std::vector<GElf_Phdr> segments_;
};

std::string BuildIdText(const void* bytes, size_t size);

}  // namespace uctrace::symbols
