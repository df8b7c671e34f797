// Functions, files and lines from DWARF.
#pragma once

#include <elfutils/libdw.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "model/code.h"
#include "symbols/address_index.h"
#include "symbols/elf_file.h"

namespace uctrace::symbols {

// Uses libdw without libdwfl, which would open files of its own choosing and ask debuginfod.
class DebugInfo {
 public:
  // `shared` is the file to which dwz moved what `file` has in common with others, or null. Both
  // must outlive this.
  DebugInfo(const ElfFile& file, const ElfFile* shared);

  // Innermost first, with mangled names. Empty if nothing describes this ELF address.
  std::vector<model::SourceLocation> Find(uint64_t address);

 private:
  using DwarfPointer = std::unique_ptr<Dwarf, decltype(&dwarf_end)>;
  struct Unit {
    Dwarf_Die die;
    std::optional<AddressIndex<Dwarf_Die>> functions;  // Built when the unit is first needed.
  };

  DwarfPointer shared_;
  DwarfPointer dwarf_;
  std::vector<Unit> units_;
  AddressIndex<size_t> unit_at_;
};

}  // namespace uctrace::symbols
