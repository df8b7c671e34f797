#include "symbols/modules.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <optional>
#include <sstream>
#include <string>

#include "symbols/elf_file.h"

namespace uctrace::symbols {
namespace {

struct Mapping {
  uint64_t start = 0;
  uint64_t end = 0;
  uint64_t offset = 0;
  uint64_t inode = 0;
  std::string path;
};

std::optional<Mapping> ParseExecutableFile(const std::string& line) {
  std::istringstream fields(line);
  Mapping mapping;
  char dash = 0;
  std::string rights;
  std::string device;
  fields >> std::hex >> mapping.start >> dash >> mapping.end >> rights >> mapping.offset >>
      device >> std::dec >> mapping.inode >> std::ws;
  if (!std::getline(fields, mapping.path) || rights.find('x') == std::string::npos) return {};
  if (!mapping.path.starts_with('/') && mapping.path != kVdso) return {};
  return mapping;
}

// All that can be said without the file. Linkers mostly give code its offset as its address.
model::Module Guessed(const Mapping& mapping) {
  return {.path = mapping.path,
          .bias = mapping.start - mapping.offset,
          .start = mapping.start,
          .end = mapping.end};
}

model::Module Described(const Mapping& mapping) {
  model::Module module = Guessed(mapping);
  const auto file = ElfFile::Open(mapping.path);
  if (!file) return module;
  // The process may have run in a container. Overlay file systems put their own bits on top of an
  // inode's number and change its device, so only the low bits are compared.
  if (static_cast<uint32_t>((*file)->inode()) != static_cast<uint32_t>(mapping.inode)) {
    module.path += " (replaced)";
    return module;
  }
  module.build_id = (*file)->build_id();
  const uint64_t page_mask = ~(static_cast<uint64_t>(getpagesize()) - 1);
  for (const GElf_Phdr& segment : (*file)->segments()) {
    const bool mapped = mapping.offset >= (segment.p_offset & page_mask) &&
                        mapping.offset < segment.p_offset + segment.p_filesz;
    if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X) && mapped) {
      module.bias = mapping.start - mapping.offset - (segment.p_vaddr - segment.p_offset);
    }
  }
  for (const GElf_Phdr& segment : (*file)->segments()) {
    if (segment.p_type != PT_LOAD) continue;
    module.start = std::min(module.start, module.bias + (segment.p_vaddr & page_mask));
    module.end = std::max(module.end, module.bias + segment.p_vaddr + segment.p_memsz);
  }
  return module;
}

// True if `known` was unloaded and `mapped` took its place.
bool Supersedes(const model::Module& mapped, const model::Module& known) {
  std::error_code absent;
  return !mapped.build_id.empty() && mapped.build_id != known.build_id &&
         !std::filesystem::equivalent(mapped.path, known.path, absent);
}

}  // namespace

int32_t FindModule(const std::vector<model::Module>& modules, uint64_t address) {
  for (size_t i = modules.size(); i-- > 0;) {
    if (address >= modules[i].start && address < modules[i].end) return static_cast<int32_t>(i);
  }
  return -1;
}

void AddMappedModules(std::string_view maps, std::vector<model::Module>& modules) {
  std::istringstream lines{std::string(maps)};
  for (std::string line; std::getline(lines, line);) {
    const std::optional<Mapping> mapping = ParseExecutableFile(line);
    if (!mapping) continue;
    model::Module module = Described(*mapping);
    // A module may start inside its first page.
    const int32_t known = std::max(FindModule(modules, mapping->start),
                                   FindModule(modules, mapping->start + getpagesize() - 1));
    if (known < 0 || Supersedes(module, modules[known])) modules.push_back(std::move(module));
  }
}

}  // namespace uctrace::symbols
