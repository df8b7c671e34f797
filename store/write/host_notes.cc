#include "store/write/host_notes.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <ctime>
#include <fstream>

#include "model/text.h"
#include "os/host_name.h"
#include "recorder/digest.h"
#include "store/file.h"
#include "store/format/layout.h"
#include "store/listing.h"

namespace uctrace::store {
namespace {

namespace fs = std::filesystem;

constexpr char kNotesFolder[] = ".nodes";
constexpr char kTurnLink[] = ".aging";
constexpr time_t kLongestTurnSeconds = 300;
// A note is made before its directory.
constexpr time_t kStaleNoteSeconds = 3600;

fs::path OwnNotesFolder(const fs::path& work_path) {
  return work_path / kNotesFolder / fmt::format("{:016x}", recorder::DigestText(OwnHost().c_str()));
}

std::vector<std::string> TracesNotedIn(const fs::path& folder) {
  if (!IsRealDirectory(folder.parent_path())) return {};
  Result<std::vector<std::string>> notes = NamesIn(folder);
  if (!notes) return {};
  for (std::string& note : *notes) note.insert(0, kTracePrefix);
  std::erase_if(*notes, [](const std::string& name) { return !IsTraceDirectoryName(name); });
  return std::move(*notes);
}

std::string NoteOf(const std::string& trace_name) {
  return trace_name.substr(sizeof kTracePrefix - 1);
}

std::vector<fs::path> NotesFolders(const fs::path& work_path) {
  std::vector<fs::path> folders;
  if (const Result<std::vector<std::string>> tags = NamesIn(work_path / kNotesFolder)) {
    for (const std::string& tag : *tags) {
      if (tag != kTurnLink) folders.push_back(work_path / kNotesFolder / tag);
    }
  }
  return folders;
}

void RemoveStaleNotesIn(const fs::path& folder, const fs::path& traces) {
  for (const std::string& trace : TracesNotedIn(folder)) {
    if (StatusOf(traces / trace) || errno != ENOENT) continue;
    const fs::path note = folder / NoteOf(trace);
    const std::optional<struct stat> status = StatusOf(note);
    if (status && S_ISREG(status->st_mode) && status->st_size == 0 &&
        status->st_mtime < time(nullptr) - kStaleNoteSeconds) {
      unlink(note.c_str());
    }
  }
}

}  // namespace

std::string OwnHost() { return model::Printable(os::HostName()); }

std::string OwnBoot() {
  std::string boot;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  return boot;
}

uint64_t BootTag(std::string_view host, std::string_view boot) {
  return recorder::DigestBytes(boot.data(), boot.size(),
                               recorder::DigestBytes(host.data(), host.size()));
}

void NoteTrace(const fs::path& work_path, const std::string& trace_name) {
  const fs::path folder = OwnNotesFolder(work_path);
  const fs::path note = folder / NoteOf(trace_name);
  // One that is there already must not look stale.
  if (utimensat(AT_FDCWD, note.c_str(), nullptr, AT_SYMLINK_NOFOLLOW) == 0) return;
  if (MakeDirectories(folder)) static_cast<void>(File::Create(note, ""));
}

std::set<std::string> NotedTraces(const fs::path& work_path) {
  const std::vector<std::string> names = TracesNotedIn(OwnNotesFolder(work_path));
  return {names.begin(), names.end()};
}

std::set<std::string> TracesNotedByAnyHost(const fs::path& work_path) {
  std::set<std::string> traces;
  for (const fs::path& folder : NotesFolders(work_path)) {
    for (std::string& trace : TracesNotedIn(folder)) traces.insert(std::move(trace));
  }
  return traces;
}

void RemoveStaleNotes(const fs::path& work_path) {
  for (const fs::path& folder : NotesFolders(work_path)) {
    RemoveStaleNotesIn(folder, work_path / kTracesFolder);
  }
}

std::optional<AgingTurn> AgingTurn::TryTake(const fs::path& work_path) {
  AgingTurn turn;
  // A single host leaves nothing there, since its job's script may be removing the work path.
  if (NotesFolders(work_path).size() < 2 || !IsOwnDirectory(work_path / kNotesFolder)) return turn;
  const fs::path link = work_path / kNotesFolder / kTurnLink;
  if (const std::optional<struct stat> held = StatusOf(link)) {
    std::error_code error;
    if (fs::read_symlink(link, error) == OwnHost() ||
        std::abs(time(nullptr) - held->st_mtime) > kLongestTurnSeconds) {
      unlink(link.c_str());
    }
  }
  if (symlink(OwnHost().c_str(), link.c_str()) == 0) {
    turn.link_ = link;
  } else if (errno == EEXIST) {
    return std::nullopt;
  }
  return turn;
}

AgingTurn::~AgingTurn() {
  if (!link_.empty()) unlink(link_.c_str());
}

}  // namespace uctrace::store
