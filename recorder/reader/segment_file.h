// A segment's file: checked reads, and the list of its chunks.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "model/result.h"
#include "recorder/abi.h"

namespace uctrace::recorder {

// It never waits, whatever `fd` is.
bool IsRegularFileOnTmpfs(int fd);

// Says why a segment with this preamble cannot be read.
Status CheckPreamble(const abi::Preamble& preamble);

// A chunk of a known table whose rows all lie inside the file.
struct ChunkPlace {
  uint64_t offset = 0;
  abi::ChunkHeader header{};

  uint64_t RowOffset(uint64_t index) const {
    return offset + sizeof(abi::ChunkHeader) + index * header.row_size;
  }
};

// The first failure sticks and later reads give zeroes, so a caller checks error() once.
class SegmentFile {
 public:
  static Result<SegmentFile> Open(int fd);

  // Each read sees memory no older than the one before it did. Within a read there is no order.
  void Read(uint64_t offset, std::span<std::byte> out);

  template <typename Word>
  Word ReadWord(uint64_t offset) {
    Word word{};
    Read(offset, std::as_writable_bytes(std::span(&word, 1)));
    return word;
  }

  abi::Header ReadHeader();
  uint64_t ReadUsed(const ChunkPlace& chunk) { return ReadWord<uint64_t>(chunk.offset); }

  // Includes those appended since the last call.
  std::vector<ChunkPlace> ChunksOf(abi::Table table, size_t among_first = SIZE_MAX);

  uint64_t malformed_chunks() const { return malformed_chunks_; }
  const std::optional<Error>& error() const { return error_; }

 private:
  SegmentFile(int fd, uint32_t header_size)
      : fd_(fd), header_size_(header_size), walked_(header_size) {}
  void WalkNewChunks(size_t most);

  int fd_;
  uint32_t header_size_;
  uint64_t walked_;
  bool lost_the_way_ = false;
  size_t chunks_seen_ = 0;
  uint64_t malformed_chunks_ = 0;
  std::vector<ChunkPlace> chunks_;
  std::optional<Error> error_;
};

}  // namespace uctrace::recorder
