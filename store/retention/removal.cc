#include "store/retention/removal.h"

#include <unistd.h>

#include <cstdio>

#include "model/text.h"
#include "store/file.h"
#include "store/format/layout.h"
#include "store/format/manifest.h"
#include "store/listing.h"
#include "store/write/staging.h"

namespace uctrace::store {
namespace {

namespace fs = std::filesystem;

struct Doomed {
  fs::path place;
  EventFiles files;
  fs::path now_at = place;
};

// Out of sight it is a staging without a writer, so whoever comes next finishes the removal.
void MoveAside(Doomed& doomed) {
  const fs::path trace = doomed.place.parent_path();
  fs::path aside = trace.parent_path() / (OwnStagingPrefix() + trace.filename().native() + "_" +
                                          doomed.place.filename().native());
  if (rename(doomed.place.c_str(), aside.c_str()) == 0) doomed.now_at = std::move(aside);
}

// The manifest goes last: a directory that could not be moved is still known if this is cut short.
Status Delete(const Doomed& doomed) {
  for (const std::string& name : doomed.files.own) {
    if (unlink((doomed.now_at / name).c_str()) != 0 && errno != ENOENT) return SystemError(errno);
  }
  if (rmdir(doomed.now_at.c_str()) != 0 && errno != ENOENT && errno != ENOTEMPTY &&
      errno != EEXIST) {
    return SystemError(errno);
  }
  rmdir(doomed.place.parent_path().c_str());
  return Ok{};
}

Error CannotRemove(const fs::path& directory, const Error& cause) {
  return Within("cannot remove " + model::Printable(directory.native()), cause);
}

}  // namespace

std::optional<OwnDump> ReadOwnDump(const fs::path& directory) {
  if (!IsEventDirectoryName(directory.filename().native()) || !IsOwnDirectory(directory)) {
    return std::nullopt;
  }
  const Result<EventFiles> files = ListEventFiles(directory);
  if (!files || files->own.empty() || files->own.back() != kManifestFile) return std::nullopt;
  Result<DumpEntry> entry = ReadManifest(directory);
  if (!entry) return std::nullopt;
  return OwnDump{std::move(*entry), files->bytes};
}

Status RemoveDumps(const std::vector<fs::path>& directories) {
  std::vector<Doomed> all;
  for (const fs::path& directory : directories) {
    Result<EventFiles> files = ListEventFiles(directory);
    if (!files) return CannotRemove(directory, files.error());
    // One that was made read-only holds back the others too, since they go together.
    for (const fs::path& changed : {directory, directory.parent_path()}) {
      if (access(changed.c_str(), W_OK) != 0 && errno != ENOENT) {
        return CannotRemove(directory, SystemError(errno));
      }
    }
    all.push_back({directory, std::move(*files)});
  }
  for (Doomed& doomed : all) {
    if (!doomed.files.has_others) MoveAside(doomed);
  }
  Status result = Ok{};
  for (const Doomed& doomed : all) {
    const Status deleted = Delete(doomed);
    if (!deleted && result) result = CannotRemove(doomed.place, deleted.error());
  }
  return result;
}

}  // namespace uctrace::store
