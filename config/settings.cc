#include "config/settings.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <charconv>

#include "config/values.h"
#include "os/fd.h"

namespace uctrace::config {
namespace {

constexpr std::string_view kUserPrefix = "user-";
constexpr off_t kLargestFile = 1 << 20;

}  // namespace

uint64_t Aging::MinFreeOf(uint64_t capacity) const {
  return min_free.value_or(std::min(kGiB / 4, capacity / 20));
}

uint16_t Remote::PortToAsk() const {
  const Result<uint16_t> listened = ReadPort(listen.substr(listen.rfind(':') + 1));
  return port.value_or(listened ? *listened : kRemotePort);
}

Result<Settings> Load(const std::filesystem::path& file) {
  std::string name(file.empty() ? OwnVariable(kFileVariable) : file.native());
  const bool named = !name.empty();
  if (!named) name = kFile;
  const os::ScopedFd fd(open(name.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  if (!fd && errno == ENOENT && !named) return Settings{};
  struct stat status {};
  if (!fd || fstat(fd.get(), &status) != 0) return os::SystemError("cannot read " + name);
  if (!S_ISREG(status.st_mode)) return Error{name + " is not a file"};
  if (status.st_size > kLargestFile) return Error{name + " is too large to hold settings"};
  return Parse(os::ReadAll(fd.get()), name);
}

std::filesystem::path UserFolder(const std::filesystem::path& work_path, uint32_t uid) {
  return uid == 0 ? work_path : work_path / (std::string(kUserPrefix) + std::to_string(uid));
}

std::optional<uint32_t> UserOfFolder(std::string_view name) {
  if (!name.starts_with(kUserPrefix)) return std::nullopt;
  uint32_t uid = 0;
  std::from_chars(name.data() + kUserPrefix.size(), name.data() + name.size(), uid);
  return UserFolder("", uid) == name ? std::optional(uid) : std::nullopt;
}

}  // namespace uctrace::config
