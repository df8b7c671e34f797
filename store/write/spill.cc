#include "store/write/spill.h"

#include <sys/stat.h>

#include "os/fd.h"
#include "store/listing.h"

namespace uctrace::store {

std::filesystem::path SpillPath(uint32_t uid) { return "/var/tmp/uctrace-" + std::to_string(uid); }

Result<std::filesystem::path> MakeSpillPath() {
  const std::filesystem::path path = SpillPath(geteuid());
  std::error_code error;
  // The node's own programs need that disk too.
  if (std::filesystem::space(path.parent_path(), error).available < 2 * kMostSpilledBytes) {
    return Error{path.parent_path().string() + " has too little room"};
  }
  if (mkdir(path.c_str(), S_IRWXU) != 0 && errno != EEXIST) {
    return os::SystemError("cannot create " + path.string());
  }
  if (!IsOwnDirectory(path)) return Error{path.string() + " is not a folder of this user"};
  return path;
}

}  // namespace uctrace::store
