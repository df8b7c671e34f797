#include "cli/bundle/archive.h"

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <ctime>

#include "cli/live/daemons.h"

namespace uctrace::cli::bundle {

namespace fs = std::filesystem;

Archive::Archive(fs::path file, std::string top)
    : file_(std::move(file)),
      top_(std::move(top)),
      writer_(archive_write_new(), archive_write_free) {
  if (!writer_) throw std::bad_alloc();
  Open();
  if (failed()) return;
  const fs::path ending = file_.extension();
  archive* const writer = writer_.get();
  Check(archive_write_set_format_pax_restricted(writer) == ARCHIVE_OK);
  if (ending == ".zst" || ending == ".tzst") {
    Check(archive_write_add_filter_zstd(writer) >= ARCHIVE_WARN);
  } else if (ending != ".tar") {
    Check(archive_write_add_filter_gzip(writer) >= ARCHIVE_WARN);
  }
  Check(archive_write_open_fd(writer, fd_.get()) == ARCHIVE_OK);
  AddFolder("");
}

Archive::~Archive() {
  writer_.reset();
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void Archive::Open() {
  struct stat status {};
  if (!file_.has_filename() || (lstat(file_.c_str(), &status) == 0 && !S_ISREG(status.st_mode))) {
    return Fail({"cannot write " + file_.string() + ": it is not a regular file"});
  }
  // Without a name until it is whole, not even SIGKILL leaves a part of it behind.
  const fs::path folder = file_.parent_path() / ".";
  fd_.Reset(open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600));
  if (fd_) return;
  std::string name = folder / ".uctrace-bundle.XXXXXX";
  fd_.Reset(mkostemp(name.data(), O_CLOEXEC));
  if (!fd_) return FailToWrite();
  temporary_ = name;
}

void Archive::Fail(Error error) {
  if (!failed()) error_ = std::move(error);
}

void Archive::FailToWrite(int error) {
  Fail(os::SystemError("cannot write " + file_.string(), error));
}

void Archive::Check(bool done) {
  if (!done) FailToWrite(archive_errno(writer_.get()) > 0 ? archive_errno(writer_.get()) : EIO);
}

void Archive::AddHeader(const fs::path& name, mode_t mode, off_t size, time_t time) {
  if (failed()) return;
  const std::unique_ptr<archive_entry, void (*)(archive_entry*)> entry(archive_entry_new(),
                                                                       archive_entry_free);
  if (!entry) throw std::bad_alloc();
  archive_entry_set_pathname(entry.get(), (top_ / name).c_str());
  archive_entry_set_mode(entry.get(), mode);
  archive_entry_set_size(entry.get(), size);
  archive_entry_set_mtime(entry.get(), time, 0);
  Check(archive_write_header(writer_.get(), entry.get()) == ARCHIVE_OK);
}

void Archive::AddFolder(const fs::path& name) { AddHeader(name, S_IFDIR | 0700, 0, time(nullptr)); }

void Archive::AddFile(const fs::path& name, int fd, uint64_t most) {
  struct stat status {};
  if (fstat(fd, &status) != 0) return Fail(os::SystemError("cannot read " + name.string()));
  status.st_size = static_cast<off_t>(std::min<uint64_t>(status.st_size, most));
  AddHeader(name, S_IFREG | 0600, status.st_size, status.st_mtime);
  std::array<char, 64 << 10> piece;
  for (off_t done = 0; done < status.st_size && !failed();) {
    const size_t wanted = std::min<size_t>(piece.size(), status.st_size - done);
    const ssize_t length = pread(fd, piece.data(), wanted, done);
    if (length < 0) return Fail(os::SystemError("cannot read " + name.string()));
    if (length == 0) return Fail({name.string() + " shrank while it was read"});
    Check(archive_write_data(writer_.get(), piece.data(), length) == length);
    done += length;
  }
}

Result<uint64_t> Archive::Finish() {
  if (!failed()) Check(archive_write_close(writer_.get()) == ARCHIVE_OK);
  if (!failed() && fsync(fd_.get()) != 0) FailToWrite();
  if (!failed() && temporary_.empty()) {
    // A link replaces nothing, so the final name comes from a rename.
    const std::string open = "/proc/self/fd/" + std::to_string(fd_.get());
    temporary_ = file_.parent_path() / (".uctrace-bundle." + RandomName());
    if (linkat(AT_FDCWD, open.c_str(), AT_FDCWD, temporary_.c_str(), AT_SYMLINK_FOLLOW) != 0) {
      FailToWrite();
    }
  }
  if (!failed() && rename(temporary_.c_str(), file_.c_str()) != 0) FailToWrite();
  if (failed()) return *error_;
  temporary_.clear();
  return static_cast<uint64_t>(lseek(fd_.get(), 0, SEEK_END));
}

}  // namespace uctrace::cli::bundle
