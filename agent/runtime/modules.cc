#include "agent/runtime/modules.h"

#include <elf.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <cstring>
#include <span>

#include "agent/record/local_map.h"
#include "agent/runtime/allocate.h"
#include "agent/runtime/hooks.h"
#include "agent/runtime/recording.h"
#include "recorder/digest.h"
#include "recorder/scoped_lock.h"

namespace uctrace::agent {
namespace {

pthread_mutex_t modules_mutex = PTHREAD_MUTEX_INITIALIZER;
constinit recorder::TableWriter<abi::ModuleRow> module_rows(segment, abi::Table::kModules);
constinit LocalMap<abi::ModuleRow> recorded;
uint64_t loads_seen = 0;

std::span<const ElfW(Phdr)> HeadersOf(const dl_phdr_info& module) {
  return {module.dlpi_phdr, module.dlpi_phnum};
}

void CopyBuildId(const dl_phdr_info& module, abi::ModuleRow& row) {
  for (const ElfW(Phdr) & header : HeadersOf(module)) {
    if (header.p_type != PT_NOTE) continue;
    const size_t align = header.p_align == 8 ? 8 : 4;
    const auto pad = [&](size_t size) { return (size + align - 1) / align * align; };
    const auto* notes = reinterpret_cast<const char*>(module.dlpi_addr + header.p_vaddr);
    for (size_t at = 0; at + sizeof(ElfW(Nhdr)) <= header.p_memsz;) {
      const auto* note = reinterpret_cast<const ElfW(Nhdr)*>(notes + at);
      const size_t value = pad(at + sizeof *note + note->n_namesz);
      at = pad(value + note->n_descsz);
      if (at <= header.p_memsz && note->n_type == NT_GNU_BUILD_ID && note->n_namesz == 4 &&
          memcmp(note + 1, "GNU", 4) == 0 && note->n_descsz <= sizeof row.build_id) {
        row.build_id_size = note->n_descsz;
        memcpy(row.build_id, notes + value, note->n_descsz);
        return;
      }
    }
  }
}

void RecordModule(const dl_phdr_info& module) {
  const uint64_t name = recorder::DigestText(module.dlpi_name);
  if (recorded.Find(module.dlpi_addr, name) != nullptr || !recorded.TryMakeRoom()) return;
  // The loader has no name for the program, and keeps a relative one as it was given.
  const char* path = module.dlpi_name[0] == '\0' ? "/proc/self/exe" : module.dlpi_name;
  const HeapBuffer<char> absolute(PATH_MAX);
  if (module.dlpi_name[0] != '/' && absolute && realpath(path, absolute.get()) != nullptr) {
    path = absolute.get();
  }
  const Extent extent = ExtentOf(module);
  abi::ModuleRow row{module.dlpi_addr, extent.start, extent.end, AddString(path)};
  CopyBuildId(module, row);
  if (abi::ModuleRow* added = module_rows.TryAdd(row).row) {
    recorded.Add(module.dlpi_addr, name, added);
  } else {
    segment.CountDrop(Drop::kOtherRows);
  }
}

}  // namespace

Extent ExtentOf(const dl_phdr_info& module) {
  Extent extent{UINTPTR_MAX, 0};
  for (const ElfW(Phdr) & header : HeadersOf(module)) {
    if (header.p_type != PT_LOAD) continue;
    extent.start = std::min(extent.start, module.dlpi_addr + header.p_vaddr);
    extent.end = std::max(extent.end, module.dlpi_addr + header.p_vaddr + header.p_memsz);
  }
  return extent.end == 0 ? Extent{} : extent;
}

void RecordModules() {
  bool first = true;
  ForEachModule([&](const dl_phdr_info& module) {
    const recorder::ScopedLock lock(modules_mutex);
    if (std::exchange(first, false) &&
        std::exchange(loads_seen, module.dlpi_adds) == module.dlpi_adds) {
      return true;
    }
    RecordModule(module);
    hooks::OnModuleLoaded(module.dlpi_name);
    return false;
  });
}

}  // namespace uctrace::agent
