#include "symbols/debug_info.h"

#include <dwarf.h>

#include <string>
#include <string_view>

namespace uctrace::symbols {
namespace {

// Far beyond real code; it keeps a damaged file from exhausting the stack.
constexpr size_t kMaxNesting = 500;

template <typename T>
void AddRanges(Dwarf_Die& die, const T& value, AddressIndex<T>& index) {
  Dwarf_Addr base = 0;
  Dwarf_Addr start = 0;
  Dwarf_Addr end = 0;
  for (ptrdiff_t next = 0; (next = dwarf_ranges(&die, next, &base, &start, &end)) > 0;) {
    // Linkers move the functions that they discard to 0 or 1.
    if (start > 1) index.Add(start, end, value);
  }
}

// Functions hide in namespaces, Fortran modules, other functions and their local classes.
void IndexFunctions(Dwarf_Die& parent, size_t depth, AddressIndex<Dwarf_Die>& index) {
  Dwarf_Die die;
  if (depth > kMaxNesting || dwarf_child(&parent, &die) != 0) return;
  do {
    if (dwarf_tag(&die) == DW_TAG_subprogram) AddRanges(die, die, index);
    IndexFunctions(die, depth + 1, index);
  } while (dwarf_siblingof(&die, &die) == 0);
}

std::optional<Dwarf_Die> InnerScope(Dwarf_Die& scope, uint64_t address) {
  Dwarf_Die die;
  if (dwarf_child(&scope, &die) != 0) return {};
  do {
    if (dwarf_haspc(&die, address) > 0) return die;
  } while (dwarf_siblingof(&die, &die) == 0);
  return {};
}

// `function` and what was inlined into it at `address`, outermost first.
std::vector<Dwarf_Die> CallChain(Dwarf_Die function, uint64_t address) {
  std::vector<Dwarf_Die> chain{function};
  std::optional<Dwarf_Die> scope = InnerScope(function, address);
  for (size_t depth = 0; scope && depth < kMaxNesting; ++depth) {
    if (dwarf_tag(&*scope) == DW_TAG_inlined_subroutine) chain.push_back(*scope);
    scope = InnerScope(*scope, address);
  }
  return chain;
}

std::string_view Text(Dwarf_Die& die, unsigned name) {
  Dwarf_Attribute attribute;
  const char* text = dwarf_formstring(dwarf_attr_integrate(&die, name, &attribute));
  return text ? text : "";
}

std::optional<Dwarf_Word> Number(Dwarf_Die& die, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Word value = 0;
  if (dwarf_formudata(dwarf_attr(&die, name, &attribute), &value) != 0) return {};
  return value;
}

// Only C++ has linkage names that say more than the plain one.
std::string FunctionName(Dwarf_Die& function) {
  for (const unsigned name : {DW_AT_linkage_name, DW_AT_MIPS_linkage_name}) {
    const std::string_view linkage = Text(function, name);
    if (linkage.starts_with("_Z")) return std::string(linkage);
  }
  return std::string(Text(function, DW_AT_name));
}

std::string FullPath(Dwarf_Die& unit, const char* file) {
  if (!file) return {};
  const std::filesystem::path directory = Text(unit, DW_AT_comp_dir);
  return (directory.is_absolute() ? directory / file : file).lexically_normal();
}

model::SourceLocation LineAt(Dwarf_Die& unit, uint64_t address) {
  Dwarf_Line* row = dwarf_getsrc_die(&unit, address);
  int line = 0;
  if (!row || dwarf_lineno(row, &line) != 0) return {};
  return {.file = FullPath(unit, dwarf_linesrc(row, nullptr, nullptr)),
          .line = static_cast<uint32_t>(line)};
}

model::SourceLocation CallerOf(Dwarf_Die& unit, Dwarf_Die& inlined) {
  Dwarf_Files* files = nullptr;
  const std::optional<Dwarf_Word> file = Number(inlined, DW_AT_call_file);
  if (!file || dwarf_getsrcfiles(&unit, &files, nullptr) != 0) return {};
  return {.file = FullPath(unit, dwarf_filesrc(files, *file, nullptr, nullptr)),
          .line = static_cast<uint32_t>(Number(inlined, DW_AT_call_line).value_or(0))};
}

Dwarf* Begin(const ElfFile* file) {
  return file ? dwarf_begin_elf(file->elf(), DWARF_C_READ, nullptr) : nullptr;
}

}  // namespace

DebugInfo::DebugInfo(const ElfFile& file, const ElfFile* shared)
    : shared_(Begin(shared), &dwarf_end), dwarf_(Begin(&file), &dwarf_end) {
  if (!dwarf_) return;
  if (shared_) {
    dwarf_setalt(dwarf_.get(), shared_.get());
  } else if (file.FindSection(".gnu_debugaltlink")) {
    return;  // libdw would open whatever lies at the link's path, a FIFO included.
  }
  // clang writes no .debug_aranges, and a program can mix compilers, so every unit is asked.
  Dwarf_CU* unit = nullptr;
  Dwarf_Die die;
  while (dwarf_get_units(dwarf_.get(), unit, &unit, nullptr, nullptr, &die, nullptr) == 0) {
    if (!die.addr) continue;  // A kind of unit that libdw does not know.
    AddRanges(die, units_.size(), unit_at_);
    units_.push_back({die});
  }
}

std::vector<model::SourceLocation> DebugInfo::Find(uint64_t address) {
  const size_t* index = unit_at_.Find(address);
  if (!index) return {};
  Unit& unit = units_[*index];
  if (!unit.functions) IndexFunctions(unit.die, 0, unit.functions.emplace());

  std::vector<model::SourceLocation> locations{LineAt(unit.die, address)};
  const Dwarf_Die* function = unit.functions->Find(address);
  if (!function) return locations;
  std::vector<Dwarf_Die> chain = CallChain(*function, address);
  for (; chain.size() > 1; chain.pop_back()) {
    locations.back().function = FunctionName(chain.back());
    locations.push_back(CallerOf(unit.die, chain.back()));
  }
  locations.back().function = FunctionName(chain.back());
  return locations;
}

}  // namespace uctrace::symbols
