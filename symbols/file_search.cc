#include "symbols/file_search.h"

#include <elfutils/libdwelf.h>

#include <boost/crc.hpp>
#include <string>
#include <string_view>

namespace uctrace::symbols {
namespace {

namespace fs = std::filesystem;
using Paths = std::vector<fs::path>;

enum class Detail { kNone, kExportedSymbols, kAllSymbols, kDwarf };

Detail DetailOf(const ElfFile* file) {
  if (!file) return Detail::kNone;
  if (file->FindSection(".debug_info") || file->FindSection(".zdebug_info")) return Detail::kDwarf;
  return file->FindSection(".symtab") ? Detail::kAllSymbols : Detail::kExportedSymbols;
}

// Where a file that was at `path` may have been put.
Paths Candidates(const Paths& roots, const fs::path& path, const std::string& build_id) {
  Paths paths;
  for (const fs::path& root : roots) {
    Paths stems = {root / path.filename(), root / path.relative_path()};
    if (build_id.size() > 2) {
      stems.push_back(root / ".build-id" / build_id.substr(0, 2) / build_id.substr(2));
    }
    for (const fs::path& stem : stems) {
      paths.push_back(stem);
      paths.emplace_back(stem.string() + ".debug");
    }
    // Users also name the file itself. Only a build id can tell which module it is for.
    if (!build_id.empty()) paths.push_back(root);
  }
  return paths;
}

uint32_t Checksum(const ElfFile& file) {
  boost::crc_32_type crc;
  crc.process_bytes(file.bytes().data(), file.bytes().size());
  return crc.checksum();
}

std::unique_ptr<ElfFile> FindLinked(const ElfFile& binary, const Paths& roots) {
  GElf_Word checksum = 0;
  const char* name = dwelf_elf_gnu_debuglink(binary.elf(), &checksum);
  if (!name) return nullptr;
  std::error_code unresolved;
  const fs::path directory = fs::weakly_canonical(binary.path(), unresolved).parent_path();
  Paths paths = Candidates(roots, directory / name, "");
  paths.insert(paths.begin(), {directory / name, directory / ".debug" / name});
  for (const fs::path& path : paths) {
    auto file = ElfFile::Open(path, binary.build_id());
    if (!file || DetailOf(file->get()) <= DetailOf(&binary)) continue;
    if (!binary.build_id().empty() || Checksum(**file) == checksum) return std::move(*file);
  }
  return nullptr;
}

// The section holds a path, a NUL and a build id.
std::unique_ptr<ElfFile> FindShared(const ElfFile& file, const Paths& roots) {
  const Elf_Data* data = elf_getdata(file.FindSection(".gnu_debugaltlink"), nullptr);
  if (!data || !data->d_buf) return nullptr;
  const std::string_view link(static_cast<const char*>(data->d_buf), data->d_size);
  const size_t end = link.find('\0');
  if (end == std::string_view::npos) return nullptr;
  const std::string_view id = link.substr(end + 1);
  const std::string build_id = BuildIdText(id.data(), id.size());

  std::error_code unresolved;
  const fs::path named =
      fs::weakly_canonical(file.path(), unresolved).parent_path() / link.substr(0, end);
  Paths paths = Candidates(roots, named, build_id);
  paths.insert(paths.begin(), named);
  for (const fs::path& path : paths) {
    if (auto shared = ElfFile::Open(path, build_id)) return std::move(*shared);
  }
  return nullptr;
}

}  // namespace

Result<ModuleFiles> FindFiles(const model::Module& module, const Paths& symbol_paths) {
  Paths roots = symbol_paths;
  roots.emplace_back("/usr/lib/debug");

  std::unique_ptr<ElfFile> best;
  const auto consider = [&](std::unique_ptr<ElfFile> file) {
    if (DetailOf(file.get()) < Detail::kDwarf) {
      if (auto linked = FindLinked(*file, roots)) file = std::move(linked);
    }
    if (DetailOf(file.get()) > DetailOf(best.get())) best = std::move(file);
  };

  auto own = ElfFile::Open(module.path, module.build_id);
  if (own) consider(std::move(*own));
  // Without a build id, only the user's word vouches for a file of the same name.
  const Paths& searched = module.build_id.empty() ? symbol_paths : roots;
  for (const fs::path& path : Candidates(searched, module.path, module.build_id)) {
    if (DetailOf(best.get()) == Detail::kDwarf) break;
    if (auto file = ElfFile::Open(path, module.build_id)) consider(std::move(*file));
  }
  if (!best) return own.error();
  std::unique_ptr<ElfFile> shared = FindShared(*best, roots);
  return ModuleFiles{std::move(best), std::move(shared)};
}

}  // namespace uctrace::symbols
