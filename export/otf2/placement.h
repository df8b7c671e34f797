// Where an archive goes. It is three things, NAME.otf2, NAME.def and the folder NAME, of which the
// user names one: so nothing is replaced that an earlier export did not make.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>

#include "model/result.h"
#include "os/draft.h"

namespace uctrace::exports::otf2 {

class Placement {
 public:
  // `name` is the anchor if it ends in .otf2, and else a folder to hold traces.otf2.
  static Result<Placement> Prepare(const std::string& name);

  const std::filesystem::path& anchor() const { return anchor_; }

  // An empty folder to write the archive in, which goes when this does.
  const std::filesystem::path& draft() const { return draft_->path(); }

  // Moves the archive to its place, the anchor last, and returns its size.
  Result<uint64_t> Publish();

 private:
  Status CheckFree() const;

  std::filesystem::path anchor_;
  std::filesystem::path new_folder_;  // The anchor's, if it has yet to be made.
  std::unique_ptr<os::Draft> draft_;
};

}  // namespace uctrace::exports::otf2
