#include "daemon/work_path.h"

#include <sys/stat.h>

#include <algorithm>
#include <future>
#include <mutex>
#include <sstream>
#include <thread>

#include "config/values.h"
#include "os/replace_file.h"
#include "store/listing.h"

namespace uctrace::daemon {
namespace {

constexpr char kListsFolder[] = ".work_paths";
constexpr std::chrono::seconds kPatience{3};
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
  std::packaged_task<Status()> make([config] { return MakeWorkPath(*config); });
  std::future<Status> made = make.get_future();
  try {
    std::thread(std::move(make)).detach();
  } catch (const std::system_error& error) {
    return Error{std::string("cannot check the work path: ") + error.what()};
  }
  if (made.wait_for(kPatience) == std::future_status::ready) return made.get();
  return Error{"the work path " + config->work_path.string() + " does not answer"};
}

Status MakeUserFolder(const Config& config, const os::Credentials& user) {
  if (config.is_private) return Ok{};
  if (Status made = MakeWorkPath(config); !made || user.uid == geteuid()) return made;
  const std::filesystem::path folder = config.WorkPathOf(user.uid);
  struct stat status {};
  if ((mkdir(folder.c_str(), 0700) != 0 && errno != EEXIST) ||
      lstat(folder.c_str(), &status) != 0) {
    return os::SystemError("cannot create " + folder.string());
  }
  // One of our own was left between the two steps by a daemon that was killed.
  if (!S_ISDIR(status.st_mode) || (status.st_uid != user.uid && status.st_uid != geteuid())) {
    return Error{folder.string() + " is not a folder of that user"};
  }
  if (status.st_uid != user.uid && lchown(folder.c_str(), user.uid, user.gid) != 0) {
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
