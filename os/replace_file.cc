#include "os/replace_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cstdio>
#include <cstdlib>

#include "os/fd.h"

namespace uctrace::os {

Status ReplaceFile(const std::string& path, std::string_view content, mode_t mode) {
  std::string draft = path + ".XXXXXX";
  const ScopedFd file(mkostemp(draft.data(), O_CLOEXEC));
  if (!file) return SystemError("cannot write " + path);
  errno = ENOSPC;  // A short write sets none.
  if (write(file.get(), content.data(), content.size()) == std::ssize(content) &&
      fchmod(file.get(), mode) == 0 && rename(draft.c_str(), path.c_str()) == 0) {
    return Ok{};
  }
  const Error error = SystemError("cannot write " + path);
  unlink(draft.c_str());
  return error;
}

}  // namespace uctrace::os
