// The writer's side of a segment: creating it and appending chunks.
#pragma once

#include <pthread.h>

#include <array>
#include <cstddef>
#include <cstdint>

#include "recorder/abi.h"
#include "recorder/ordering.h"

namespace uctrace::recorder {

// What history other than the first thread's leaves for the tables to grow into.
inline constexpr uint64_t kRoomForTables = 2 << 20;

// It has no destructor: a segment outlives its writer, and whoever dumps it removes it.
class Segment {
 public:
  // Makes a new segment that may grow to `max_bytes`. Returns 0 or an errno.
  int Create(uint64_t max_bytes);

  // Appends a zeroed chunk whose pages are reserved, so that touching them cannot raise SIGBUS.
  // Null unless there is room for it and for `margin` more. Any thread may call it; it makes system
  // calls.
  abi::ChunkHeader* TryAppend(abi::Table table, uint32_t row_size, uint32_t capacity,
                              uint32_t thread, uint64_t margin = 0);

  // Likewise for the application's annotations, which get only the room that all else can spare.
  // The chunk belongs to no thread. Without a name it has its table's.
  abi::ChunkHeader* TryAppendSpare(abi::Table table, uint32_t row_size, uint32_t capacity,
                                   const char* name = nullptr);

  // What those may take, and what they must leave besides the tables' budget. Both start at 0.
  void SetSpareRoom(uint64_t bytes, uint64_t margin);

  // Whether some thread is appending a chunk. If not, a signal handler may.
  bool IsGrowing();

  // Bytes that tables other than rings may still take. Starts unlimited.
  void SetTableBudget(uint64_t bytes);
  void RaiseTableBudget(uint64_t bytes);

  // A new read-only descriptor that does not hold the writer's lock, or -1.
  int OpenForReader() const;

  // In the child of a fork: replaces the mapping with private zeroes.
  void Disown();

  // For a segment that turned out to be of no use.
  void Remove();

  void CountDrop(Drop cause) { AddShared(header_->drops[static_cast<size_t>(cause)], 1); }
  abi::Header& header() const { return *header_; }
  const char* name() const { return name_; }

 private:
  // A mapping of a part of the file. The address space grows with the segment, since `ulimit -v`
  // counts it. Each chunk lies within one extent.
  struct Extent {
    std::byte* base = nullptr;
    uint64_t begin = 0;  // In the file.
    uint64_t end = 0;
  };

  bool IsOwnFile(int fd) const;
  int Reopen(int access) const;
  bool TryMap(int fd, uint64_t begin, uint64_t end);
  std::byte* TryReserve(uint64_t begin, uint64_t end, uint64_t margin);
  abi::ChunkHeader* TryPlace(abi::ChunkHeader fresh, const char* name, uint64_t margin);

  abi::Header* header_ = nullptr;
  uint64_t max_bytes_ = 0;
  uint64_t reserved_ = 0;
  uint64_t table_budget_ = ~uint64_t{0};
  uint64_t spare_budget_ = 0;
  uint64_t spare_margin_ = 0;
  uint64_t device_ = 0;
  uint64_t inode_ = 0;
  int spare_fd_ = -1;  // For when its name has been removed. The program may have closed it.
  std::array<Extent, 64> extents_{};
  size_t extent_count_ = 0;
  std::array<uint32_t, abi::kTableLimit> last_ids_{};
  pthread_mutex_t mutex_ = PTHREAD_MUTEX_INITIALIZER;
  char name_[56] = {};
};

template <typename Row>
Row* RowsOf(abi::ChunkHeader* chunk) {
  return reinterpret_cast<Row*>(chunk + 1);
}

}  // namespace uctrace::recorder
