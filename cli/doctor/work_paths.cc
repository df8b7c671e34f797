// The places that dumps go to.
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include <algorithm>
#include <filesystem>

#include "cli/doctor/checks.h"
#include "jobs/node_settings.h"
#include "model/text.h"
#include "os/deadline.h"
#include "os/fd.h"
#include "store/format/layout.h"

namespace uctrace::cli::doctor {
namespace {

namespace fs = std::filesystem;

// About what the dumps of one node's ranks take.
constexpr uint64_t kLeastBytes = 64 << 20;
constexpr uint64_t kLeastInodes = 1000;

// Where the first new name on the way to a dump would be made.
fs::path DeepestExisting(const fs::path& work_path) {
  fs::path path = work_path / store::kTracesFolder;
  struct stat status {};
  while (lstat(path.c_str(), &status) != 0 && path.has_relative_path()) path = path.parent_path();
  return path;
}

// Unlike store::CheckWritable it makes no directory. Only a real write tells of a quota.
Status TryWriteIn(const fs::path& directory) {
  std::string name = directory / ".uctrace-doctor.XXXXXX";
  const os::ScopedFd file(mkostemp(name.data(), O_CLOEXEC));
  const std::string page(4096, ' ');
  if (file && unlink(name.c_str()) == 0 && write(file.get(), page.data(), page.size()) >= 0 &&
      fsync(file.get()) == 0) {
    return Ok{};
  }
  return os::SystemError("cannot write to " + directory.string());
}

Check CheckRoom(const std::string& name, const fs::path& work_path) {
  struct statvfs space {};
  if (statvfs(DeepestExisting(work_path).c_str(), &space) != 0 || space.f_blocks == 0) {
    return {name, Health::kOk, work_path.string() + " does not tell its free space"};
  }
  const uint64_t free = space.f_bavail * space.f_frsize;
  const uint64_t least =
      std::max(kLeastBytes, jobs::NodeSettings().aging.MinFreeOf(space.f_blocks * space.f_frsize));
  const bool few_inodes = space.f_files != 0 && space.f_favail < kLeastInodes;
  if (free >= least && !few_inodes) {
    return {name, Health::kOk,
            fmt::format("{} has {} free", work_path.native(), model::SizeText(free))};
  }
  return {
      name, free == 0 ? Health::kBroken : Health::kWarning,
      fmt::format("{} is nearly full: {} left", work_path.native(),
                  few_inodes ? model::CountText(space.f_favail, "inode") : model::SizeText(free)),
      "Free space on that file system. `uctrace-ctl prune` removes old jobs."};
}

Check ExamineOwn(const std::string& name, const fs::path& work_path) {
  if (const Status written = TryWriteIn(DeepestExisting(work_path)); !written) {
    return {name, Health::kBroken,
            fmt::format("no dump can go to {}: {}", work_path.native(), written.error().message),
            "Mend that, or set UCTRACE_WORK_PATH to a directory that you can write to."};
  }
  return CheckRoom(name, work_path);
}

// A user's folder is made by the daemon, in a work path that users only pass through.
Check ExamineService(const std::string& name, const fs::path& work_path) {
  const fs::path existing = DeepestExisting(work_path);
  const bool ours = geteuid() == 0 || existing.native().starts_with(work_path.native());
  Status usable = ours ? TryWriteIn(existing) : Ok{};
  if (usable && access(existing.c_str(), X_OK) != 0) {
    usable = os::SystemError("cannot enter " + existing.string());
  }
  if (usable) return CheckRoom(name, work_path);
  return {name, Health::kBroken,
          fmt::format("no dump can go to {}: {}", work_path.native(), usable.error().message),
          "As root, make the service's work path a writable directory with mode 0755."};
}

Check Examine(Check (*examine)(const std::string&, const fs::path&), const std::string& name,
              const fs::path& work_path) {
  return os::WithTimeout(kTimeout, [=] { return examine(name, work_path); })
      .value_or(
          Check{name, Health::kBroken,
                fmt::format("{} gave no answer for {} s", work_path.native(), kTimeout.count()),
                "Check the server of that file system, or choose another work path."});
}

}  // namespace

Checks CheckOwnWorkPath(const std::optional<Service>& service) {
  const Result<fs::path> own =
      os::WithTimeout(kTimeout, jobs::DefaultWorkPath).value_or(jobs::NodeWorkPath());
  if (!own) return {{"work-path", Health::kWarning, own.error().message, "Set UCTRACE_WORK_PATH."}};
  if (service && *own == service->work_path) return {};  // It has been checked as that.
  std::error_code error;
  const fs::path absolute = fs::absolute(*own, error);
  Check check = Examine(ExamineOwn, "work-path", error ? *own : absolute);
  if (check.health == Health::kBroken && service) {
    check.health = Health::kWarning;
    check.message += "; the service will use " + service->work_path;
  }
  return {check};
}

Check CheckServiceWorkPath(const Service& service) {
  return Examine(ExamineService, "service-path", service.work_path);
}

}  // namespace uctrace::cli::doctor
