#include "jobs/local/bundle_file.h"

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>

#include <algorithm>
#include <list>
#include <memory>

#include "jobs/scoped_directory.h"

namespace uctrace::jobs {
namespace {

namespace fs = std::filesystem;

// A bundle's large files are compressed already, so one that grows more is none.
constexpr uintmax_t kMostGrowth = 200;
constexpr uintmax_t kAlwaysAllowed = 64 << 20;
constexpr uintmax_t kCostOfAFile = 512;

Status UnpackInto(const fs::path& file, const fs::path& folder) {
  const std::unique_ptr<archive, int (*)(archive*)> owner(archive_read_new(), archive_read_free);
  archive* const reader = owner.get();
  const auto failure = [&] {
    const char* text = archive_error_string(reader);
    return Error{text == nullptr ? "it is damaged" : text};
  };
  archive_read_support_format_tar(reader);
  archive_read_support_filter_gzip(reader);
  archive_read_support_filter_zstd(reader);
  if (archive_read_open_filename(reader, file.c_str(), 64 << 10) != ARCHIVE_OK) return failure();
  std::error_code error;  // Opening names the cause.
  uintmax_t allowed = kAlwaysAllowed + kMostGrowth * fs::file_size(file, error);
  archive_entry* entry = nullptr;
  for (int code = 0; (code = archive_read_next_header(reader, &entry)) != ARCHIVE_EOF;) {
    if (code < ARCHIVE_WARN) return failure();
    if (archive_entry_filetype(entry) != AE_IFREG || archive_entry_pathname(entry) == nullptr)
      continue;
    const fs::path name = fs::path(archive_entry_pathname(entry)).relative_path();
    if (std::find(name.begin(), name.end(), "..") != name.end())
      return Error{"it has a name with '..'"};
    const uintmax_t cost = kCostOfAFile + static_cast<uintmax_t>(archive_entry_size(entry));
    if (cost > allowed) return Error{"it unpacks to far more than a bundle would"};
    allowed -= cost;
    const fs::path path = folder / name;
    fs::create_directories(path.parent_path(), error);
    const os::ScopedFd output(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600));
    if (!output) return os::SystemError("cannot write " + path.string());
    if (archive_read_data_into_fd(reader, output.get()) != ARCHIVE_OK) return failure();
  }
  return Ok{};
}

}  // namespace

Result<fs::path> UnpackBundle(const fs::path& file) {
  static std::list<ScopedDirectory> unpacked;
  ScopedDirectory& directory = unpacked.emplace_back();
  Status done = directory.Create();
  if (done) done = UnpackInto(file, directory.path());
  if (!done) return Within("cannot read " + file.string() + " as a bundle", done.error());
  return directory.path();
}

}  // namespace uctrace::jobs
