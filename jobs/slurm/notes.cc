#include "jobs/slurm/notes.h"

#include <sys/stat.h>

#include <cstdlib>
#include <filesystem>
#include <vector>

#include "jobs/node_settings.h"
#include "os/fd.h"
#include "os/replace_file.h"
#include "store/catalog/job_ids.h"

namespace uctrace::jobs {
namespace {

namespace fs = std::filesystem;

// Not the work path: an epilog does not see the job's variables, and the node's may be local.
fs::path Folder() {
  const char* home = std::getenv("HOME");
  return home != nullptr && *home == '/' ? fs::path(home) / "uctrace/slurm" : fs::path();
}

std::vector<fs::path> Notes() {
  std::vector<fs::path> notes;
  std::error_code error;
  for (fs::directory_iterator entry(Folder(), error), end; entry != end; entry.increment(error)) {
    const fs::path kind = entry->path().extension();
    if (kind == ".nodes" || kind == ".verdict" || kind == ".told") notes.push_back(entry->path());
  }
  return notes;
}

// Once a day, since every job's end comes here and the folder may be large.
void RemoveOldNotes() {
  const std::chrono::nanoseconds longest(NodeSettings().aging.user.max_age);
  const fs::file_time_type now = fs::file_time_type::clock::now();
  const fs::path stamp = Folder() / "aged";
  std::error_code error;
  if (longest.count() == 0 || fs::last_write_time(stamp, error) > now - std::chrono::days(1) ||
      !os::ReplaceFile(stamp, "", S_IRUSR | S_IWUSR)) {
    return;
  }
  for (const fs::path& note : Notes()) {
    if (fs::last_write_time(note, error) < now - longest && !error) fs::remove(note, error);
  }
}

}  // namespace

Status WriteSlurmNote(const std::string& name, std::string_view text) {
  const fs::path folder = Folder();
  if (folder.empty()) return Error{"the job's owner has no home directory"};
  mkdir(folder.parent_path().c_str(), S_IRWXU);  // Writing names the cause of a failure.
  mkdir(folder.c_str(), S_IRWXU);
  const Status written = os::ReplaceFile(folder / name, text, S_IRUSR | S_IWUSR);
  if (written) RemoveOldNotes();
  return written;
}

std::string TakeSlurmNote(const std::string& name) {
  if (Folder().empty()) return "";
  const fs::path note = Folder() / name;
  std::string text = os::TryReadFile(note).value_or("");
  unlink(note.c_str());
  return text;
}

std::string NotedNodesOf(const std::string& job) {
  std::string lines;
  for (const fs::path& note : Notes()) {
    if (note.extension() == ".nodes" && store::IsPartOf(note.stem().native(), job)) {
      lines += os::TryReadFile(note).value_or("") + "\n";
    }
  }
  return lines;
}

}  // namespace uctrace::jobs
