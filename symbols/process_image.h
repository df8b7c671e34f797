// Another process's memory, pieced together from its modules' files and from what was captured.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "model/code.h"
#include "model/result.h"
#include "symbols/elf_file.h"

namespace uctrace::symbols {

// The sorted table of a module's .eh_frame_hdr, by run-time addresses.
struct UnwindTable {
  uint64_t header = 0;  // What its entries are relative to.
  uint64_t entries = 0;
  uint64_t bytes = 0;
};

class ProcessImage {
 public:
  using Reader = std::function<bool(uint64_t address, std::span<std::byte> out)>;

  // Both must outlive this.
  ProcessImage(const std::vector<model::Module>& modules, const Reader& read)
      : modules_(modules), read_(read) {}

  // From the files alone, so relocations are missing. Zeros follow the end of a segment.
  bool ReadStatic(uint64_t address, std::span<std::byte> out);

  // From the process alone.
  bool ReadCaptured(uint64_t address, std::span<std::byte> out) const {
    return read_ && read_(address, out);
  }

  // True only if the address is known to hold no code of any module.
  bool IsOutsideCode(uint64_t address);

  // The table of the module at `address`, or why there is none.
  Result<UnwindTable> TableFor(uint64_t address);

 private:
  struct MappedFile {
    const ElfFile* file;
    uint64_t bias;
  };

  Result<MappedFile> Locate(uint64_t address);

  const std::vector<model::Module>& modules_;
  const Reader& read_;
  std::map<int32_t, Result<std::unique_ptr<ElfFile>>> files_;
};

}  // namespace uctrace::symbols
