#include "jobs/nodes/incoming_dump.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <zstd.h>

#define XXH_STATIC_LINKING_ONLY  // For a state that needs no allocation.
#include <xxhash.h>

#include <algorithm>
#include <climits>
#include <vector>

#include "os/fd.h"
#include "proto/stored_dump.h"
#include "store/file.h"
#include "store/format/layout.h"
#include "store/listing.h"
#include "store/trace/growing.h"

namespace uctrace::jobs {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMostFiles = 256;       // Each trace object has two, and each GPU one.
constexpr uint64_t kRoomPerFile = 4096;  // Or empty files could fill a disk.

Error Malformed(std::string_view what) { return {fmt::format("it sent {}", what)}; }

// Also those that only a newer uctrace writes.
bool IsPlainName(std::string_view name) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("._+-").find(c) != std::string_view::npos;
  };
  return !name.empty() && name.size() <= NAME_MAX && name[0] != '.' && name[0] != '-' &&
         std::ranges::all_of(name, is_plain);
}

std::map<std::string, uint64_t> FilesIn(const fs::path& directory) {
  std::map<std::string, uint64_t> sizes;
  const Result<std::vector<std::string>> names = store::NamesIn(directory);
  if (!names) return sizes;
  for (const std::string& name : *names) {
    const std::optional<struct stat> status = store::StatusOf(directory / name);
    if (status && S_ISREG(status->st_mode) && IsPlainName(name)) sizes[name] = status->st_size;
  }
  return sizes;
}

std::vector<char>& Buffer() {
  thread_local std::vector<char> buffer(proto::kLargestPiece);
  return buffer;
}

// Valid until this thread's next use of the buffer.
Result<std::string_view> Unpacked(const proto::Piece& piece) {
  const std::string_view data = piece.data();
  if (data.size() > ZSTD_compressBound(proto::kLargestPiece)) return Malformed("too large a piece");
  if (!piece.zstd()) return data;
  thread_local const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(ZSTD_createDCtx(),
                                                                                  ZSTD_freeDCtx);
  if (!context) return Error{"out of memory"};
  const size_t size = ZSTD_decompressDCtx(context.get(), Buffer().data(), Buffer().size(),
                                          data.data(), data.size());
  if (ZSTD_isError(size) != 0) return Malformed("a piece that is corrupt or too large");
  return std::string_view(Buffer().data(), size);
}

Status WriteAll(int fd, std::string_view data) {
  while (!data.empty()) {
    const ssize_t length = write(fd, data.data(), data.size());
    if (length < 0 && errno != EINTR) return store::SystemError(errno);
    data.remove_prefix(std::max<ssize_t>(length, 0));
  }
  return Ok{};
}

}  // namespace

uint64_t BytesIn(const fs::path& directory) {
  uint64_t bytes = 0;
  for (const auto& [name, size] : FilesIn(directory)) {
    bytes += store::LengthInDump(directory / name, size);
  }
  return bytes;
}

struct IncomingDump::OpenFile {
  XXH3_state_t hash;
  std::string name;
  os::ScopedFd fd;
  uint64_t size = 0;
};

// With a staging's name, what is never taken up again is removed after a day.
IncomingDump::IncomingDump(const fs::path& work_path, const std::string& place, uint64_t bytes)
    : target_(work_path / store::kTracesFolder / place),
      hidden_(work_path / store::kTracesFolder /
              fmt::format("{}fetch_{:016x}", store::kStagingPrefix,
                          XXH3_64bits(place.data(), place.size()))),
      bytes_(bytes) {}

IncomingDump::IncomingDump(IncomingDump&&) noexcept = default;
IncomingDump::~IncomingDump() = default;

// Nothing is synced, so a power cut may have left less than was published.
bool IncomingDump::IsInPlace() const { return BytesIn(target_) >= std::max<uint64_t>(bytes_, 1); }

std::map<std::string, uint64_t> IncomingDump::Remains() const { return FilesIn(hidden_); }

Error IncomingDump::Unwritable(const Error& cause) const {
  return Within("cannot write to " + hidden_.parent_path().native(), cause);
}

Status IncomingDump::Open(const std::string& name, uint64_t offset) {
  if (!IsPlainName(name)) return Malformed("a file under a name that uctrace gives none");
  if (names_.empty()) {
    if (const Status made = store::MakeDirectories(hidden_); !made) return Unwritable(made.error());
  }
  if (!names_.insert(name).second) return Malformed("a file twice");
  if (names_.size() > kMostFiles) return Malformed("a dump with too many files");
  auto file = std::make_unique<OpenFile>();
  file->name = name;
  file->fd.Reset(open((hidden_ / name).c_str(),
                      O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC | (offset == 0 ? O_TRUNC : 0),
                      0600));
  if (!file->fd) return Unwritable(store::SystemError(errno));
  XXH3_64bits_reset(&file->hash);
  while (file->size < offset) {
    const ssize_t length = read(file->fd.get(), Buffer().data(),
                                std::min<uint64_t>(Buffer().size(), offset - file->size));
    if (length < 0) return Unwritable(store::SystemError(errno));
    if (length == 0) return Malformed("a file with a gap");
    XXH3_64bits_update(&file->hash, Buffer().data(), length);
    file->size += length;
  }
  if (offset != 0 && ftruncate(file->fd.get(), static_cast<off_t>(offset)) != 0) {
    return Unwritable(store::SystemError(errno));
  }
  size_ += offset;
  file_ = std::move(file);
  return Ok{};
}

Result<uint64_t> IncomingDump::Add(const proto::Piece& piece, uint64_t& allowance) {
  const uint64_t overhead = file_ ? 0 : kRoomPerFile;
  if (!file_) {
    if (const Status opened = Open(piece.file(), piece.offset()); !opened) return opened.error();
  }
  if (piece.file() != file_->name || piece.offset() != file_->size) {
    return Malformed("a file with a gap");
  }
  const Result<std::string_view> data = Unpacked(piece);
  if (!data) return data.error();
  if (size_ + data->size() > bytes_) return Malformed("more of a dump than it had listed");
  if (overhead + data->size() > allowance) return Malformed("more than --max-size allows");
  allowance -= overhead + data->size();
  if (const Status done = WriteAll(file_->fd.get(), *data); !done) return Unwritable(done.error());
  XXH3_64bits_update(&file_->hash, data->data(), data->size());
  file_->size += data->size();
  size_ += data->size();
  if (!piece.has_checksum()) return data->size();
  intact_ &= XXH3_64bits_digest(&file_->hash) == piece.checksum();
  // A network file system reports a full disk or quota only now.
  if (close(std::exchange(file_, nullptr)->fd.Release()) != 0) {
    return Unwritable(store::SystemError(errno));
  }
  return data->size();
}

Status IncomingDump::Publish(bool whole) {
  if (file_ || names_.empty() || (whole && size_ != bytes_)) {
    return Malformed("less of a dump than it had listed");
  }
  if (const Result<std::vector<std::string>> present = store::NamesIn(hidden_)) {
    for (const std::string& name : *present) {
      if (!names_.contains(name)) unlink((hidden_ / name).c_str());
    }
  }
  const Status made = store::MakeDirectories(target_.parent_path());
  if (!made) return Unwritable(made.error());
  if (rename(hidden_.c_str(), target_.c_str()) == 0) return Ok{};
  if (errno != ENOTEMPTY && errno != EEXIST) return Unwritable(store::SystemError(errno));
  // It mends a copy that had lost something, and leaves what the user has put there.
  for (const std::string& name : names_) {
    if (rename((hidden_ / name).c_str(), (target_ / name).c_str()) != 0) {
      return Unwritable(store::SystemError(errno));
    }
  }
  Discard();
  return Ok{};
}

void IncomingDump::Discard() {
  file_.reset();
  std::error_code ignored;
  fs::remove_all(hidden_, ignored);
}

Status IncomingDump::CopyFrom(const fs::path& directory) {
  Discard();
  if (const Status made = store::MakeDirectories(hidden_); !made) return Unwritable(made.error());
  for (const auto& [name, size] : FilesIn(directory)) {
    std::error_code error;
    fs::copy_file(directory / name, hidden_ / name, error);
    if (error) return Error{fmt::format("cannot copy {}: {}", name, error.message())};
    const uint64_t length = store::LengthInDump(directory / name, size);
    if (name == store::kTraceFile) fs::resize_file(hidden_ / name, length, error);
    names_.insert(name);
    size_ += length;
  }
  if (names_.empty() || size_ != bytes_) return Error{"it is being removed"};
  return Publish(/*whole=*/true);
}

}  // namespace uctrace::jobs
