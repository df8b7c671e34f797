#include "store/write/last_dump.h"

#include "store/format/layout.h"
#include "store/format/manifest.h"

namespace uctrace::store {
namespace {

namespace fs = std::filesystem;

std::optional<fs::path> FindDump(const fs::path& work_path, const model::Process& process,
                                 bool only_last) {
  const DumpEntry wanted = EntryOf(process);
  const std::string infix = "_event_" + std::to_string(static_cast<uint32_t>(wanted.pid)) + "_";
  const fs::path trace = work_path / kTracesFolder / TraceDirectoryName(process);
  std::error_code error;
  for (fs::directory_iterator entry(trace, error), end; entry != end; entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (!IsEventDirectoryName(name) || name.find(infix) == std::string::npos) continue;
    if (only_last && name.starts_with(kSchedulePrefix)) continue;
    const Result<DumpEntry> dump = ReadManifest(entry->path());
    if (dump && AreOfOneProcess(*dump, wanted)) return entry->path();
  }
  return std::nullopt;
}

}  // namespace

std::optional<fs::path> FindLastDump(const fs::path& work_path, const model::Process& process) {
  return FindDump(work_path, process, /*only_last=*/true);
}

bool HasDumps(const fs::path& work_path, const model::Process& process) {
  return FindDump(work_path, process, /*only_last=*/false).has_value();
}

}  // namespace uctrace::store
