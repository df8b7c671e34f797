#include "daemon/work_path.h"

#include <sys/stat.h>

namespace uctrace::daemon {

Status MakeWorkPath(const Config& config) {
  std::error_code error;
  if (std::filesystem::create_directories(config.work_path, error)) {
    chmod(config.work_path.c_str(), 0755);
  }
  if (!error && access(config.work_path.c_str(), W_OK) == 0) return Ok{};
  return os::SystemError("cannot write to the work path " + config.work_path.string(),
                         error ? error.value() : errno);
}

Status MakeUserFolder(const Config& config, const os::Credentials& user) {
  if (config.is_private || user.uid == geteuid()) return Ok{};
  if (Status made = MakeWorkPath(config); !made) return made;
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

}  // namespace uctrace::daemon
