#include "cli/bundle/archive.h"

#include <archive.h>
#include <archive_entry.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <ctime>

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
  Check(archive_write_open_fd(writer, output_->fd()) == ARCHIVE_OK);
  AddFolder("");
}

void Archive::Open() {
  struct stat status {};
  if (!file_.has_filename() || (lstat(file_.c_str(), &status) == 0 && !S_ISREG(status.st_mode))) {
    return Fail({"cannot write " + file_.string() + ": it is not a regular file"});
  }
  Result<os::OutputFile> output = os::OutputFile::Open(file_, 0600);
  if (!output) return Fail(output.error());
  output_ = std::move(*output);
}

void Archive::Fail(Error error) {
  if (!failed()) error_ = std::move(error);
}

void Archive::Check(bool done) {
  if (done) return;
  const int error = archive_errno(writer_.get());
  Fail(os::SystemError("cannot write " + file_.string(), error > 0 ? error : EIO));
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
  if (failed()) return *error_;
  if (const auto named = output_->Finish(); !named) return named.error();
  return static_cast<uint64_t>(lseek(output_->fd(), 0, SEEK_END));
}

}  // namespace uctrace::cli::bundle
