#include "store/trace/growing.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>

#include "model/facts.h"
#include "recorder/segment_names.h"
#include "recorder/units.h"
#include "store/file.h"
#include "store/format/layout.h"
#include "store/format/manifest.h"
#include "store/listing.h"
#include "store/write/host_notes.h"

namespace uctrace::store {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPrefix = ".tracing_";
// A segment may be in a /dev/shm that only a daemon sees, while that restarts or waits for room.
constexpr time_t kAbandonedHereSeconds = 600;
// Other hosts' locks cannot be relied on, but their writers touch the file now and then.
constexpr time_t kAbandonedElsewhereSeconds = time_t{24} * 3600;

std::string PrefixOf(std::string_view host, std::string_view boot) {
  return fmt::format("{}{:016x}_", kPrefix, BootTag(host, boot));
}

}  // namespace

std::optional<uint64_t> TraceSizeOf(const model::Process& process) {
  return recorder::ParseSize(process.Fact(fact::kTraceSize));
}

fs::path GrowingTracePath(const fs::path& work_path, const model::Process& process) {
  return work_path / kTracesFolder /
         fmt::format("{}{}.{}", PrefixOf(process.Fact(fact::kHost), process.Fact(fact::kBootId)),
                     static_cast<uint32_t>(process.own_pid), process.start_time);
}

uint64_t LengthInDump(const fs::path& file, uint64_t size) {
  if (file.filename() != kTraceFile) return size;
  const Result<DumpEntry> dump = ReadManifest(file.parent_path());
  return dump && dump->trace ? std::min(size, dump->trace->bytes) : size;
}

std::vector<GrowingTrace> GrowingTracesIn(const fs::path& work_path) {
  const Result<std::vector<std::string>> names = NamesIn(work_path / kTracesFolder);
  if (!names) return {};
  const std::string own = PrefixOf(OwnHost(), OwnBoot());
  std::vector<GrowingTrace> traces;
  for (const std::string& name : *names) {
    if (!name.starts_with(kPrefix)) continue;
    GrowingTrace trace{work_path / kTracesFolder / name};
    const std::optional<struct stat> status = StatusOf(trace.path);
    if (!status || !S_ISREG(status->st_mode) || status->st_uid != geteuid()) continue;
    if (name.starts_with(own)) {
      trace.segment = recorder::SegmentPrefixOf(geteuid()) + name.substr(own.size());
    }
    trace.size = status->st_size;
    trace.bytes = BytesPerLink(*status);
    traces.push_back(std::move(trace));
  }
  return traces;
}

bool IsAbandoned(const GrowingTrace& trace) {
  const std::optional<struct stat> status = StatusOf(trace.path);
  const Result<File> file = File::OpenToRead(trace.path);
  if (!status || !file) return false;
  const bool here = !trace.segment.empty();
  if (here && StatusOf(recorder::kSegmentFolder + trace.segment)) return false;
  const time_t idle = time(nullptr) - status->st_mtime;
  return idle > (here ? kAbandonedHereSeconds : kAbandonedElsewhereSeconds) &&
         file->TryLock() != File::Lock::kHeldByAnother;
}

}  // namespace uctrace::store
