// Function names from ELF symbols.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "symbols/address_index.h"
#include "symbols/elf_file.h"

namespace uctrace::symbols {

// Leaves a name that is not a mangled C++ one as it is.
std::string Demangle(std::string_view name);

class SymbolTable {
 public:
  // Reads .symtab, or else .dynsym. `file` must outlive the table.
  explicit SymbolTable(const ElfFile& file);

  // The mangled name of the function that holds an ELF address; empty if none does. The nearest
  // symbol will not do: in a stripped library it is mostly another function's.
  std::string_view Find(uint64_t address);

 private:
  AddressIndex<std::string_view> functions_;
};

}  // namespace uctrace::symbols
