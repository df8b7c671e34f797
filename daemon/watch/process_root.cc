#include "daemon/watch/process_root.h"

#include <fcntl.h>

#include <filesystem>

namespace uctrace::daemon {

std::shared_ptr<const ProcessRoot> ProcessRoots::Of(int32_t pid) {
  const std::string process = "/proc/" + std::to_string(pid);
  std::error_code error;
  const std::string name = std::filesystem::read_symlink(process + "/ns/mnt", error);
  if (error || name == std::filesystem::read_symlink("/proc/self/ns/mnt", error)) return nullptr;
  std::erase_if(by_namespace_, [](const auto& entry) { return entry.second.expired(); });
  if (auto known = by_namespace_[name].lock()) return known;
  const auto root = std::make_shared<ProcessRoot>();
  root->mounts.Reset(open((process + "/ns/mnt").c_str(), O_RDONLY | O_CLOEXEC));
  root->directory.Reset(open((process + "/root").c_str(), O_PATH | O_CLOEXEC));
  if (!root->mounts || !root->directory) return nullptr;
  by_namespace_[name] = root;
  return root;
}

}  // namespace uctrace::daemon
