#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <set>

#include "cli/bundle/contents.h"
#include "cli/print/output.h"
#include "store/catalog/tables_only.h"
#include "store/format/layout.h"

namespace uctrace::cli::bundle {
namespace {

namespace fs = std::filesystem;

// Anything else, such as a core file that was put there, may hold the application's data.
bool IsOurFile(const std::string& name) {
  const auto is_plain = [](char c) { return c > ' ' && c <= '~' && c != '\\'; };
  return name == store::kManifestFile || name == store::kTraceFile ||
         ((name.starts_with("schedule_tracer_") || name.starts_with("stackcore_tracer_")) &&
          (name.ends_with(".bin") || name.ends_with(".txt")) &&
          std::ranges::all_of(name, is_plain));
}

// A dump that was moved or renamed gets names by which it is found again.
fs::path PlaceOf(const store::DumpEntry& dump) {
  const model::Process stand_in = {.loader_pid = dump.pid,
                                   .loader_time = dump.start_time,
                                   .dump = {.kind = dump.kind, .pid = dump.pid}};
  std::string trace = dump.directory.parent_path().filename();
  std::string event = dump.directory.filename();
  if (!store::IsTraceDirectoryName(trace)) trace = store::TraceDirectoryName(stand_in);
  if (!store::IsEventDirectoryName(event)) event = store::EventDirectoryName(stand_in, dump.time);
  return fs::path(store::kTracesFolder) / trace / event;
}

// The file's owner must be the directory's, or a hard link could lead out of the dump.
Result<os::ScopedFd> OpenInside(int directory, const std::string& name) {
  if (!IsOurFile(name)) return Error{"uctrace did not write it"};
  const os::ScopedFd place(openat(directory, name.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
  struct stat outer {};
  struct stat inner {};
  if (!place || fstat(directory, &outer) != 0 || fstat(place.get(), &inner) != 0) {
    return os::SystemError("cannot open it");
  }
  if (!S_ISREG(inner.st_mode)) return Error{"it is not a regular file"};
  if (inner.st_uid != outer.st_uid) return Error{"it is not the dump's owner's"};
  os::ScopedFd file = os::Reopen(place.get(), O_RDONLY);
  if (!file) return os::SystemError("cannot open it");
  return file;
}

class Packer {
 public:
  Packer(bool without_output, Archive& archive)
      : without_output_(without_output), archive_(archive) {}

  void Add(const store::DumpEntry& dump, bool with_trace) {
    const os::ScopedFd directory(
        open(dump.directory.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
    if (!directory) {
      return LeaveOut(dump.directory, errno == ENOTDIR || errno == ELOOP
                                          ? Error{"it is a symbolic link"}
                                          : os::SystemError("cannot open it"));
    }
    std::set<std::string> names;
    std::error_code error;
    for (fs::directory_iterator entry(fmt::format("/proc/self/fd/{}", directory.get()), error), end;
         entry != end; entry.increment(error)) {
      names.insert(entry->path().filename());
    }
    if (error) return LeaveOut(dump.directory, {error.message()});
    const fs::path place = PlaceOf(dump);
    if (folders_.contains(place)) return LeaveOut(dump.directory, {"it is a second copy"});
    fs::path folder;
    for (const fs::path& step : place) {
      if (folders_.insert(folder /= step).second) archive_.AddFolder(folder);
    }
    for (const std::string& name : names) {
      const bool is_trace = name == store::kTraceFile;
      if (is_trace && !with_trace) continue;
      Result<os::ScopedFd> file = OpenInside(directory.get(), name);
      if (file && store::MayHoldOutput(name)) file = Screen(std::move(*file));
      const uint64_t most = is_trace && dump.trace ? dump.trace->bytes : UINT64_MAX;
      file ? archive_.AddFile(place / name, file->get(), most)
           : LeaveOut(dump.directory / name, file.error());
    }
    ++packed_.dumps;
  }

  const Packed& packed() const { return packed_; }

 private:
  Result<os::ScopedFd> Screen(os::ScopedFd file) {
    const fs::path path = fmt::format("/proc/self/fd/{}", file.get());
    if (!store::HoldsOutput(path)) return file;
    packed_.has_output |= !without_output_;
    if (!without_output_) return file;
    const Result<std::string> bytes = store::WithoutOutput(path);
    if (!bytes) return bytes.error();
    os::ScopedFd copy(memfd_create("dump", MFD_CLOEXEC));
    Output out(copy.get());
    out.Write(*bytes);
    out.Flush();
    if (out.error() != 0) return os::SystemError("cannot copy it", out.error());
    return copy;
  }

  void LeaveOut(const fs::path& path, const Error& why) {
    packed_.left_out.push_back(path.string() + ": " + why.message);
  }

  bool without_output_;
  Archive& archive_;
  std::set<fs::path> folders_;
  Packed packed_;
};

}  // namespace

Packed AddDumps(const store::JobEntry& job, bool without_output, Archive& archive) {
  // The trace of an earlier dump is the beginning of that one's.
  std::set<const store::DumpEntry*> best;
  for (const store::History& history : store::DumpsForTables(job)) best.insert(history.front());
  Packer packer(without_output, archive);
  for (const store::DumpEntry& dump : job.dumps) {
    if (!dump.live && !archive.failed()) packer.Add(dump, best.contains(&dump));
  }
  return packer.packed();
}

}  // namespace uctrace::cli::bundle
