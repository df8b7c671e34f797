#include "export/otf2/placement.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <vector>

#include "export/otf2/archive.h"
#include "os/fd.h"
#include "os/output_file.h"

namespace uctrace::exports::otf2 {
namespace {

namespace fs = std::filesystem;

// The anchor, the global definitions, and the folder with each location's files.
std::array<fs::path, 3> PartsOf(const fs::path& anchor) {
  return {anchor, fs::path(anchor).replace_extension(".def"), fs::path(anchor).replace_extension()};
}

fs::file_type TypeOf(const fs::path& path) {
  std::error_code unknown;
  return fs::symlink_status(path, unknown).type();
}

bool IsVacant(const fs::path& path, fs::file_type wanted) {
  std::error_code unknown;
  const fs::file_type type = TypeOf(path);
  return type == fs::file_type::not_found || (type == wanted && fs::is_empty(path, unknown));
}

bool IsOwnAnchor(const fs::path& path) {
  if (TypeOf(path) != fs::file_type::regular) return false;
  const os::ScopedFd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::array<char, 256> start{};
  const std::string_view text(start.data(), start.size());
  return read(file.get(), start.data(), start.size()) > 0 &&
         text.find("OTF2") != std::string_view::npos &&
         text.find(kCreator) != std::string_view::npos;
}

bool HoldsOnlyLocations(const fs::path& folder) {
  if (TypeOf(folder) != fs::file_type::directory) return false;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    const fs::path& file = entry.path();
    if (TypeOf(file) != fs::file_type::regular ||
        (file.extension() != ".evt" && file.extension() != ".def") ||
        file.stem().native().find_first_not_of("0123456789") != std::string::npos) {
      return false;
    }
  }
  return !error;
}

uint64_t SizeOf(const fs::path& folder) {
  uint64_t size = 0;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder, error)) {
    if (entry.is_regular_file()) size += entry.file_size();
  }
  return size;
}

// All of the moves or none, which no signal comes between.
int MoveAll(const std::vector<std::pair<fs::path, fs::path>>& moves) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &before);
  size_t done = 0;
  while (done < moves.size() &&
         rename(moves[done].first.c_str(), moves[done].second.c_str()) == 0) {
    ++done;
  }
  const int error = done < moves.size() ? errno : 0;
  while (error != 0 && done-- > 0) rename(moves[done].second.c_str(), moves[done].first.c_str());
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return error;
}

}  // namespace

Result<Placement> Placement::Prepare(const std::string& name) {
  if (os::OutputFile::IsStream(name)) {
    return Error{"an OTF2 archive is several files, and cannot go to a pipe or device"};
  }
  std::signal(SIGXFSZ, SIG_IGN);  // Then `ulimit -f` is an error with a name.
  os::OccupyStandardStreams();
  Placement place;
  fs::path path = name;
  place.anchor_ = path;
  std::error_code error;
  if (path.extension() != ".otf2" || fs::is_directory(path, error)) {
    if (!path.has_filename()) path = path.parent_path();
    place.anchor_ = path / (std::string(kArchiveName) + ".otf2");
    if (TypeOf(path) == fs::file_type::not_found) {
      place.new_folder_ = path;
    } else if (!fs::is_directory(path, error)) {
      return Error{"cannot write " + name + ": name a folder, or a file that ends in .otf2"};
    }
  }
  // libotf2 resolves ".." without regard to links.
  const fs::path beside = place.new_folder_.empty() ? place.anchor_ : place.new_folder_;
  const fs::path folder = fs::canonical(beside.parent_path() / ".", error);
  if (error) return os::SystemError("cannot write " + name, error.value());
  place.draft_ = std::make_unique<os::Draft>(folder / beside.filename());
  if (mkdir(place.draft().c_str(), 0777) != 0) return os::SystemError("cannot write " + name);
  if (const Status vacant = place.CheckFree(); !vacant) return vacant.error();
  return place;
}

Status Placement::CheckFree() const {
  const auto [anchor, definitions, locations] = PartsOf(anchor_);
  const bool earlier = IsOwnAnchor(anchor);
  const auto in_the_way = [&](const fs::path& part) {
    return Error{"cannot write " + anchor_.string() + ": the archive needs the name " +
                 part.string() + ", and what is there is not just an earlier export"};
  };
  if (!earlier && !IsVacant(anchor, fs::file_type::regular)) return in_the_way(anchor);
  if (TypeOf(definitions) != fs::file_type::not_found &&
      !(earlier && TypeOf(definitions) == fs::file_type::regular)) {
    return in_the_way(definitions);
  }
  if (!IsVacant(locations, fs::file_type::directory) &&
      !(earlier && HoldsOnlyLocations(locations))) {
    return in_the_way(locations);
  }
  return Ok{};
}

Result<uint64_t> Placement::Publish() {
  if (const Status vacant = CheckFree(); !vacant) return vacant.error();
  const uint64_t size = SizeOf(draft());
  std::vector<std::pair<fs::path, fs::path>> moves;
  if (!new_folder_.empty()) {
    moves.emplace_back(draft(), new_folder_);
  } else {
    const auto targets = PartsOf(anchor_);
    const auto sources = PartsOf(draft() / (std::string(kArchiveName) + ".otf2"));
    const auto earlier = PartsOf(draft() / "earlier.otf2");
    for (size_t i = 0; i < targets.size(); ++i) {
      if (TypeOf(targets[i]) != fs::file_type::not_found)
        moves.emplace_back(targets[i], earlier[i]);
    }
    for (size_t i = targets.size(); i-- > 0;) moves.emplace_back(sources[i], targets[i]);
  }
  if (const int error = MoveAll(moves)) {
    return os::SystemError("cannot write " + anchor_.string(), error);
  }
  return size;
}

}  // namespace uctrace::exports::otf2
