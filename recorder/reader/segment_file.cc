#include "recorder/reader/segment_file.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cerrno>
#include <string>
#include <system_error>

namespace uctrace::recorder {
namespace {

// Several times what the largest table budget can hold.
constexpr size_t kMaxChunks = size_t{1} << 18;
constexpr uint32_t kMaxRowBytes = 1 << 16;

// A writer reserves all that it uses, so holes could only make a reader's copy large for nothing.
uint64_t SizeOf(int fd) {
  struct stat status {};
  if (fstat(fd, &status) != 0) return 0;
  return status.st_blocks == 0 ? status.st_size : std::min(status.st_size, status.st_blocks * 512);
}

bool RowsFit(const abi::ChunkHeader& chunk) {
  if (chunk.table == abi::Table::kRing && !std::has_single_bit(chunk.capacity)) return false;
  return chunk.row_size > 0 && chunk.row_size <= kMaxRowBytes &&
         uint64_t{chunk.row_size} * chunk.capacity <= chunk.size - sizeof chunk;
}

}  // namespace

bool IsRegularFileOnTmpfs(int fd) {
  // Seals are asked for first because that never enters a file system, which a user could stall.
  struct statfs file_system {};
  struct stat status {};
  return fcntl(fd, F_GET_SEALS) >= 0 && fstatfs(fd, &file_system) == 0 &&
         file_system.f_type == TMPFS_MAGIC && fstat(fd, &status) == 0 && S_ISREG(status.st_mode);
}

Status CheckPreamble(const abi::Preamble& preamble) {
  if (preamble.magic != abi::kSegmentMagic) return Error{"not a uctrace segment"};
  if (preamble.major > abi::kFormatMajor) {
    return Error{"segment format " + std::to_string(preamble.major) +
                 " needs a newer uctrace (this one reads format " +
                 std::to_string(abi::kFormatMajor) + ")"};
  }
  if (preamble.major == 0 || preamble.size < offsetof(abi::Header, loader_pid)) {
    return Error{"the segment's header is corrupt"};
  }
  return Ok{};
}

Result<SegmentFile> SegmentFile::Open(int fd) {
  if (!IsRegularFileOnTmpfs(fd)) return Error{"not a uctrace segment: not a file on tmpfs"};
  if (SizeOf(fd) < sizeof(abi::Preamble)) return Error{"not a uctrace segment: it is too short"};
  SegmentFile file(fd, 0);
  const auto preamble = file.ReadWord<abi::Preamble>(0);
  if (file.error_) return *file.error_;
  if (const Status usable = CheckPreamble(preamble); !usable) return usable.error();
  return SegmentFile(fd, preamble.size);
}

void SegmentFile::Read(uint64_t offset, std::span<std::byte> out) {
  while (!out.empty() && !error_) {
    const ssize_t length = pread(fd_, out.data(), out.size(), static_cast<off_t>(offset));
    if (length > 0) {
      offset += length;
      out = out.subspan(length);
    } else if (length == 0) {
      error_ = Error{"the segment is truncated"};
    } else if (errno != EINTR) {
      error_ = Error{"cannot read the segment: " + std::generic_category().message(errno)};
    }
  }
  std::ranges::fill(out, std::byte{});
  std::atomic_thread_fence(std::memory_order_acquire);
}

abi::Header SegmentFile::ReadHeader() {
  const auto read = [this] {
    abi::Header header{};
    Read(0, std::as_writable_bytes(std::span(&header, 1))
                .first(std::min<size_t>(header_size_, sizeof header)));
    return header;
  };
  // These times announce other fields, which only a later read is sure to see.
  const abi::Header earlier = read();
  abi::Header header = read();
  header.exit_time = earlier.exit_time;
  header.abort_time = earlier.abort_time;
  header.termination_time = earlier.termination_time;
  header.bad_copy_time = earlier.bad_copy_time;
  return header;
}

void SegmentFile::WalkNewChunks(size_t most) {
  const auto end = ReadWord<uint64_t>(offsetof(abi::Header, used));
  if (error_ || lost_the_way_ || end == walked_) return;
  if (end < walked_ || end > abi::kMaxSegmentBytes) {
    error_ = Error{"the segment's header is corrupt: it claims " + std::to_string(end) + " bytes"};
  } else if (const uint64_t size = SizeOf(fd_); end > size) {
    error_ = Error{"the segment is truncated: it has " + std::to_string(size) + " of " +
                   std::to_string(end) + " bytes"};
  }
  while (walked_ < end && !error_ && chunks_seen_ < most) {
    const uint64_t room = end - walked_;
    const auto chunk =
        room < sizeof(abi::ChunkHeader) ? abi::ChunkHeader{} : ReadWord<abi::ChunkHeader>(walked_);
    if (chunk.size < sizeof chunk || chunk.size > room || chunk.size % 64 != 0 ||
        ++chunks_seen_ > kMaxChunks) {
      // Nothing says where the next one begins, but those before it are still good.
      lost_the_way_ = true;
      ++malformed_chunks_;
      return;
    }
    if (static_cast<uint32_t>(chunk.table) < abi::kTableLimit) {
      if (chunk.table != abi::Table{} && RowsFit(chunk)) {
        chunks_.push_back({walked_, chunk});
      } else {
        ++malformed_chunks_;
      }
    }
    walked_ += chunk.size;
  }
}

std::vector<ChunkPlace> SegmentFile::ChunksOf(abi::Table table, size_t among_first) {
  WalkNewChunks(among_first);
  std::vector<ChunkPlace> found;
  std::ranges::copy_if(chunks_, std::back_inserter(found),
                       [table](const ChunkPlace& chunk) { return chunk.header.table == table; });
  return found;
}

}  // namespace uctrace::recorder
