#include "daemon/host/work_path.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <mutex>
#include <sstream>

#include "config/values.h"
#include "os/deadline.h"
#include "os/replace_file.h"
#include "store/listing.h"

namespace uctrace::daemon {
namespace {

constexpr char kListsFolder[] = ".work_paths";
constexpr std::chrono::seconds kTimeout{3};
constexpr size_t kMostWorkPaths = 256;

std::filesystem::path ListOf(const Config& config, uint32_t uid) {
  return config.work_path / kListsFolder / std::to_string(uid);
}

// The node's work path may be open to all.
bool HasLists(const Config& config) {
  return store::IsOwnDirectory(config.work_path / kListsFolder);
}

}  // namespace

Status MakeWorkPath(const Config& config) {
  std::error_code error;
  if (std::filesystem::create_directories(config.work_path, error)) {
    chmod(config.work_path.c_str(), 0755);
  }
  if (!error && access(config.work_path.c_str(), W_OK) == 0) return Ok{};
  return os::SystemError("cannot write to the work path " + config.work_path.string(),
                         error ? error.value() : errno);
}

Status MakeWorkPathInTime(const std::shared_ptr<const Config>& config) {
  return os::WithTimeout(kTimeout, [config] { return MakeWorkPath(*config); })
      .value_or(Error{"the work path " + config->work_path.string() + " does not answer"});
}

Status MakeUserFolder(const Config& config, const os::Credentials& user) {
  if (config.is_private) return Ok{};
  if (Status made = MakeWorkPath(config); !made || user.uid == geteuid()) return made;
  const std::filesystem::path folder = config.WorkPathOf(user.uid);
  if (mkdir(folder.c_str(), 0700) != 0 && errno != EEXIST) {
    return os::SystemError("cannot create " + folder.string());
  }
  // By its descriptor, since others may be able to put something else in its place.
  const os::ScopedFd opened(open(folder.c_str(), O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  struct stat status {};
  const bool exists = opened && fstat(opened.get(), &status) == 0;
  if (exists && status.st_uid == user.uid) return Ok{};
  // An empty one of our own is new, or was left by a daemon that was killed just here.
  std::error_code error;
  if (!exists || status.st_uid != geteuid() ||
      !std::filesystem::is_empty("/proc/self/fd/" + std::to_string(opened.get()), error)) {
    // Another thread may have handed it over meanwhile.
    if (exists && fstat(opened.get(), &status) == 0 && status.st_uid == user.uid) return Ok{};
    return Error{folder.string() + " is not a folder of that user"};
  }
  if (fchownat(opened.get(), "", user.uid, user.gid, AT_EMPTY_PATH) != 0) {
    return os::SystemError("cannot hand over " + folder.string());
  }
  return Ok{};
}

void RememberWorkPath(const Config& config, uint32_t uid, const std::string& work_path) {
  if (config.is_private || work_path == config.WorkPathOf(uid)) return;
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  std::vector<std::string> paths = RememberedWorkPaths(config, uid);
  if (!paths.empty() && paths.front() == work_path) return;
  std::erase(paths, work_path);
  paths.resize(std::min(paths.size(), kMostWorkPaths - 1));
  std::string text = work_path + '\0';
  for (const std::string& path : paths) text += path + '\0';
  mkdir((config.work_path / kListsFolder).c_str(), 0700);
  // Without the list, the dumps are still where the user asked for them.
  if (HasLists(config)) static_cast<void>(os::ReplaceFile(ListOf(config, uid), text, 0600));
}

std::vector<std::string> RememberedWorkPaths(const Config& config, uint32_t uid) {
  if (!HasLists(config)) return {};
  std::istringstream text(os::TryReadFile(ListOf(config, uid)).value_or(""));
  std::vector<std::string> paths;
  for (std::string path; std::getline(text, path, '\0');) paths.push_back(path);
  return paths;
}

std::set<uint32_t> UsersWithWorkPaths(const Config& config) {
  const Result<std::vector<std::string>> names = store::NamesIn(config.work_path / kListsFolder);
  if (!names || !HasLists(config)) return {};
  std::set<uint32_t> users;
  for (const std::string& name : *names) {
    if (const Result<uint64_t> uid = config::ReadCount(name)) users.insert(*uid);
  }
  return users;
}

}  // namespace uctrace::daemon
