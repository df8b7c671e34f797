#include "symbols/symbol_table.h"

#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <vector>

namespace uctrace::symbols {

std::string Demangle(std::string_view name) {
  std::string mangled(name);
  // Without this test, a C function called `f` would come out as `float`.
  if (!name.starts_with("_Z")) return mangled;
  const std::unique_ptr<char, decltype(&std::free)> demangled(
      abi::__cxa_demangle(mangled.c_str(), nullptr, nullptr, nullptr), &std::free);
  return demangled ? demangled.get() : mangled;
}

SymbolTable::SymbolTable(const ElfFile& file) {
  Elf_Scn* section = file.FindSection(".symtab");
  if (!section) section = file.FindSection(".dynsym");
  GElf_Shdr header;
  if (!section || !gelf_getshdr(section, &header)) return;

  struct Function {
    uint64_t start;
    uint64_t size;
    std::string_view name;
  };
  std::vector<Function> found;
  Elf_Data* data = elf_getdata(section, nullptr);
  GElf_Sym symbol;
  for (int i = 0; gelf_getsym(data, i, &symbol); ++i) {
    const int type = GELF_ST_TYPE(symbol.st_info);
    if ((type != STT_FUNC && type != STT_GNU_IFUNC) || symbol.st_shndx == SHN_UNDEF) continue;
    const char* text = elf_strptr(file.elf(), header.sh_link, symbol.st_name);
    if (!text) continue;
    // Drops a version (f@@GLIBC_2.34) and the mark of a compiler's copy (f.cold, f.part.0).
    const std::string_view name = text;
    found.push_back({symbol.st_value, std::max<uint64_t>(symbol.st_size, 1),
                     name.substr(0, name.find_first_of("@.", 1))});
  }
  // Of several names for one function the shortest is the public one: MPI_Send, not PMPI_Send.
  std::stable_sort(found.begin(), found.end(), [](const Function& a, const Function& b) {
    return a.name.size() > b.name.size();
  });
  for (const Function& function : found) {
    functions_.Add(function.start, function.start + function.size, function.name);
  }
}

std::string_view SymbolTable::Find(uint64_t address) {
  const std::string_view* name = functions_.Find(address);
  return name ? *name : std::string_view();
}

}  // namespace uctrace::symbols
