#include "agent/runtime/absent_symbols.h"

#include <dlfcn.h>
#include <elf.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <span>

#include "agent/runtime/modules.h"

namespace uctrace::agent {
namespace {

// glibc binds a plain reference to a hidden symbol of the first version, but dlsym passes it over.
constexpr ElfW(Half) kHidden = 0x8000 | 2;

// The wrappers of one library. If its marker is absent, it is not loaded.
enum Family : uint8_t { kMpi, kFortran, kUcp, kUct, kNoLibrary };
constexpr std::array<const char*, kNoLibrary> kMarkers = {"MPI_Init", "mpi_init_",
                                                          "ucp_init_version", "uct_iface_open"};

// Of a name in exports.map. Every process runs this for each of them, so it reads little.
Family FamilyOf(const char* name) {
  if (name[0] == 'M' || name[0] == 'P' || name[0] == 'o') return kMpi;
  if (name[0] == 'm') return kFortran;
  if (name[0] != 'u' || name[3] != '_') return kNoLibrary;
  return name[2] == 'p' ? kUcp : kUct;
}

bool mpi_was_loaded = false;

// A loaded file's dynamic section.
class Dynamic {
 public:
  explicit Dynamic(const dl_phdr_info& module) : bias_(module.dlpi_addr) {
    for (const ElfW(Phdr) & header : std::span(module.dlpi_phdr, module.dlpi_phnum)) {
      const uintptr_t start = bias_ + header.p_vaddr;
      if (header.p_type == PT_DYNAMIC) entries_ = reinterpret_cast<const ElfW(Dyn)*>(start);
      if (header.p_type == PT_GNU_RELRO) relro_ = {start, start + header.p_memsz};
    }
  }

  const ElfW(Dyn) * Find(ElfW(Sxword) tag) const {
    for (const ElfW(Dyn)* entry = entries_; entry != nullptr && entry->d_tag != DT_NULL; ++entry) {
      if (entry->d_tag == tag) return entry;
    }
    return nullptr;
  }

  uintptr_t Value(ElfW(Sxword) tag) const {
    const ElfW(Dyn)* entry = Find(tag);
    return entry == nullptr ? 0 : entry->d_un.d_val;
  }

  // The loader has added the bias to most sections' entries.
  template <typename T>
  T* Table(ElfW(Sxword) tag) const {
    const uintptr_t address = Value(tag);
    return reinterpret_cast<T*>(address == 0 || address >= bias_ ? address : address + bias_);
  }

  uintptr_t bias() const { return bias_; }
  const Extent& relro() const { return relro_; }

 private:
  uintptr_t bias_;
  const ElfW(Dyn) * entries_ = nullptr;
  Extent relro_;
};

uintptr_t PageOf(uintptr_t address) { return address & ~static_cast<uintptr_t>(getpagesize() - 1); }

bool TryProtect(const void* first, size_t size, int protection) {
  const auto address = reinterpret_cast<uintptr_t>(first);
  return mprotect(reinterpret_cast<void*>(PageOf(address)), address + size - PageOf(address),
                  protection) == 0;
}

// The agent's own exports.
struct Exports {
  Extent extent;
  uintptr_t bias = 0;
  std::span<const ElfW(Sym)> symbols;
  const char* names = nullptr;
  ElfW(Half) * versions = nullptr;
  int protection = PROT_READ;  // Of `versions`.
};

Exports FindExports() {
  Exports exports;
  ForEachModule([&](const dl_phdr_info& module) {
    exports.extent = ExtentOf(module);
    if (!exports.extent.Contains(&mpi_was_loaded)) return false;
    const Dynamic dynamic(module);
    exports.bias = dynamic.bias();
    exports.symbols = {dynamic.Table<const ElfW(Sym)>(DT_SYMTAB),
                       dynamic.Table<const uint32_t>(DT_HASH)[1]};
    exports.names = dynamic.Table<const char>(DT_STRTAB);
    exports.versions = dynamic.Table<ElfW(Half)>(DT_VERSYM);
    const auto headers = std::span(module.dlpi_phdr, module.dlpi_phnum);
    const auto first = std::ranges::find(headers, ElfW(Word){PT_LOAD}, &ElfW(Phdr)::p_type);
    if ((first->p_flags & PF_X) != 0) exports.protection |= PROT_EXEC;
    return true;
  });
  return exports;
}

bool IsHidden(const Exports& exports, uintptr_t address, Family last) {
  for (size_t i = 0; i < exports.symbols.size(); ++i) {
    const ElfW(Sym)& symbol = exports.symbols[i];
    if (exports.bias + symbol.st_value != address) continue;
    return exports.versions[i] == kHidden && FamilyOf(exports.names + symbol.st_name) <= last;
  }
  return false;
}

void ClearWeakReferences(const Exports& exports, const dl_phdr_info& module, Family last) {
  const Dynamic dynamic(module);
  const auto* symbols = dynamic.Table<const ElfW(Sym)>(DT_SYMTAB);
  const std::span relocations(dynamic.Table<const ElfW(Rela)>(DT_RELA),
                              dynamic.Value(DT_RELASZ) / sizeof(ElfW(Rela)));
  if (dynamic.Value(DT_RELACOUNT) > relocations.size()) return;
  for (const ElfW(Rela) & relocation : relocations.subspan(dynamic.Value(DT_RELACOUNT))) {
    const ElfW(Sym)& symbol = symbols[ELF64_R_SYM(relocation.r_info)];
    if (ELF64_ST_BIND(symbol.st_info) != STB_WEAK || symbol.st_shndx != SHN_UNDEF) continue;
    const uintptr_t address = dynamic.bias() + relocation.r_offset;
    auto* slot = reinterpret_cast<uintptr_t*>(address);
    if (!exports.extent.Contains(reinterpret_cast<void*>(*slot)) ||
        !IsHidden(exports, *slot, last)) {
      continue;
    }
    const bool sealed = address >= dynamic.relro().start && address < PageOf(dynamic.relro().end);
    if (sealed && !TryProtect(slot, sizeof *slot, PROT_READ | PROT_WRITE)) continue;
    *slot = 0;
    if (sealed) TryProtect(slot, sizeof *slot, PROT_READ);
  }
}

// For the families up to `last`. `local` is the handle of a library outside the global scope, or
// null.
void Refresh(Family last, void* local) {
  const auto exists = [&](const char* name) {
    return dlsym(RTLD_NEXT, name) != nullptr || (local != nullptr && dlsym(local, name) != nullptr);
  };
  const Exports exports = FindExports();
  const size_t size = exports.symbols.size() * sizeof(ElfW(Half));
  if (!TryProtect(exports.versions, size, exports.protection | PROT_WRITE)) return;
  std::array<bool, kNoLibrary> loaded{};
  for (size_t family = 0; family <= last; ++family) loaded[family] = exists(kMarkers[family]);
  mpi_was_loaded = loaded[kMpi];
  for (size_t i = 0; i < exports.symbols.size(); ++i) {
    if (exports.symbols[i].st_shndx == SHN_UNDEF) continue;
    const char* name = exports.names + exports.symbols[i].st_name;
    if (const Family family = FamilyOf(name); family <= last) {
      exports.versions[i] = loaded[family] && exists(name) ? VER_NDX_GLOBAL : kHidden;
    }
  }
  TryProtect(exports.versions, size, exports.protection);
  ForEachModule([&](const dl_phdr_info& module) {
    if (Dynamic(module).Find(DT_TEXTREL) == nullptr) ClearWeakReferences(exports, module, last);
    return false;
  });
}

[[gnu::constructor]] void HideAbsentSymbols() {
  const ScopedQuiet quiet;
  Refresh(kUct, nullptr);
}

}  // namespace

void HideAbsentMpiSymbols() {
  if (mpi_was_loaded) return;
  const ScopedQuiet quiet;
  Dl_info library{};
  if (dladdr(FindNext(kMarkers[kMpi]), &library) == 0) return;
  if (void* handle = dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD)) {
    Refresh(kMpi, handle);
    dlclose(handle);
  }
}

void RememberPresentSymbols() {
  const ScopedQuiet quiet;
  const Exports exports = FindExports();
  for (const char* marker : kMarkers) {
    if (!RememberNext(marker)) continue;
    for (const ElfW(Sym) & symbol : exports.symbols) {
      const char* name = exports.names + symbol.st_name;
      if (symbol.st_shndx != SHN_UNDEF && FamilyOf(name) == FamilyOf(marker)) RememberNext(name);
    }
  }
}

}  // namespace uctrace::agent
