#include "recorder/segment.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cinttypes>
#include <cstdio>
#include <span>
#include <tuple>
#include <utility>

#include "recorder/clock.h"
#include "recorder/scoped_lock.h"

namespace uctrace::recorder {
namespace {

constexpr uint64_t kPage = 4096;
constexpr uint64_t kLargestPage = 64 << 10;
constexpr uint64_t kSmallestExtent = 4 << 20;
constexpr uint64_t kKeptFromSpareRings = 512 << 10;
constexpr int kPopulateWrite = 23;  // MADV_POPULATE_WRITE, since Linux 5.14.

constexpr std::array<const char*, abi::kTableLimit> kTableNames = {"",
                                                                   "ring",
                                                                   "thread",
                                                                   "strings",
                                                                   "ops",
                                                                   "facts",
                                                                   "modules",
                                                                   "sites",
                                                                   "channels",
                                                                   "requests",
                                                                   "comms",
                                                                   "ranges",
                                                                   "collective_sites",
                                                                   "handle_sites",
                                                                   "errors",
                                                                   "interfaces",
                                                                   "handlers",
                                                                   "uct_endpoints",
                                                                   "ucp_endpoints",
                                                                   "traffic",
                                                                   "crash",
                                                                   "crash_stack",
                                                                   "crash_maps",
                                                                   "callers",
                                                                   "script_sites",
                                                                   "labels",
                                                                   "label_totals",
                                                                   "objects",
                                                                   "gpus",
                                                                   "gpu_traffic",
                                                                   "output",
                                                                   "exception",
                                                                   "crash_script",
                                                                   "peers",
                                                                   "signatures",
                                                                   "awaited",
                                                                   "tag_masks",
                                                                   "layers",
                                                                   "live_requests",
                                                                   "windows",
                                                                   "scheduling",
                                                                   "predecessors",
                                                                   "exchanges"};

constexpr uint64_t RoundUp(uint64_t value, uint64_t unit) {
  return (value + unit - 1) / unit * unit;
}

constexpr uint64_t ChunkBytes(uint32_t row_size, uint32_t capacity) {
  return sizeof(abi::ChunkHeader) + RoundUp(uint64_t{row_size} * capacity, 64);
}

// Fails unless another `margin` could be reserved after it. Returns 0 or an errno.
int Reserve(int fd, uint64_t from, uint64_t end, uint64_t margin = 0) {
  // Growing a file past this limit would kill the job with SIGXFSZ.
  rlimit limit{};
  if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && end + margin > limit.rlim_cur) return EFBIG;
  // MPI needs the same tmpfs for its transports, so a segment takes only a share of what is free.
  struct statvfs space {};
  if (fstatvfs(fd, &space) == 0 && space.f_blocks != 0 &&
      end + margin > uint64_t{space.f_bavail} * space.f_frsize / 8) {
    return ENOSPC;
  }
  int error = EINTR;
  for (int attempt = 0; attempt < 16 && error == EINTR; ++attempt) {
    error = posix_fallocate(fd, static_cast<off_t>(from), static_cast<off_t>(end - from));
  }
  return error;
}

}  // namespace

int Segment::Create(uint64_t max_bytes) {
  const abi::Clock clock = ChooseClock();
  const abi::ClockSample start = SampleClocks(clock);
  snprintf(name_, sizeof name_, "%s%u.%d.%" PRIu64, abi::kSegmentPrefix, geteuid(), getpid(),
           start.realtime_ns);
  // Not through a library that allocates: a rank that ends before MPI_Init may be in a handler.
  const int fd = shm_open(name_, O_RDWR | O_CREAT | O_EXCL, 0600);
  if (fd < 0) return errno;
  struct stat status {};
  // The mapping keeps the lock after the descriptor is closed, so the program cannot close it.
  const bool locked = fchmod(fd, 0600) == 0 && fstat(fd, &status) == 0 && flock(fd, LOCK_EX) == 0;
  int error = locked ? Reserve(fd, 0, kPage) : errno;
  max_bytes_ = max_bytes;
  if (error == 0 && !TryMap(fd, 0, kPage)) error = errno;
  // A program that was started with standard output closed must not find the segment there.
  if (error == 0) spare_fd_ = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  close(fd);
  if (error != 0) {
    shm_unlink(name_);
    return error;
  }
  header_ = reinterpret_cast<abi::Header*>(extents_[0].base);
  device_ = status.st_dev;
  inode_ = status.st_ino;
  reserved_ = kPage;
  header_->preamble = {0, abi::kFormatMajor, abi::kFormatMinor, sizeof(abi::Header)};
  header_->used = sizeof(abi::Header);
  header_->start = start;
  header_->clock = clock;
  header_->pid = header_->loader_pid = getpid();
  header_->loader_pgid = getpgrp();
  header_->loader_time_ns = start.realtime_ns;
  header_->rank = -1;
  Publish(header_->preamble.magic, abi::kSegmentMagic);
  return 0;
}

bool Segment::IsOwnFile(int fd) const {
  struct stat status {};
  return fd >= 0 && fstat(fd, &status) == 0 && status.st_dev == device_ && status.st_ino == inode_;
}

int Segment::Reopen(int access) const {
  int fd = shm_open(name_, access, 0);
  if (IsOwnFile(fd)) return fd;
  if (fd >= 0) close(fd);
  // logind's RemoveIPC and epilogs remove the names in /dev/shm while jobs run.
  if (!IsOwnFile(spare_fd_)) return -1;
  char path[32];
  snprintf(path, sizeof path, "/proc/self/fd/%d", spare_fd_);
  fd = open(path, access | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
  if (fd < 0 || IsOwnFile(fd)) return fd;
  close(fd);
  return -1;
}

int Segment::OpenForReader() const { return Reopen(O_RDONLY); }

// Each extent adds half of the size so far, so that few are needed.
bool Segment::TryMap(int fd, uint64_t begin, uint64_t end) {
  if (extent_count_ == extents_.size()) return false;
  begin -= begin % kLargestPage;
  const uint64_t ample = std::min(begin + std::max(kSmallestExtent, begin / 2), max_bytes_);
  for (const uint64_t until : {std::max(ample, end), end}) {
    void* base = mmap(nullptr, until - begin, PROT_READ | PROT_WRITE, MAP_SHARED, fd,
                      static_cast<off_t>(begin));
    if (base == MAP_FAILED) continue;
    madvise(base, until - begin, MADV_DONTDUMP);
    extents_[extent_count_++] = {static_cast<std::byte*>(base), begin, until};
    return true;
  }
  return false;
}

// Returns the address of `begin`.
std::byte* Segment::TryReserve(uint64_t begin, uint64_t end, uint64_t margin) {
  end = RoundUp(end, kPage);
  const auto address = [&](uint64_t offset) {
    const Extent& last = extents_[extent_count_ - 1];
    return last.base + (offset - last.begin);
  };
  if (end <= reserved_) return address(begin);
  if (end + margin > max_bytes_) return nullptr;
  const int fd = Reopen(O_RDWR);
  if (fd < 0) return nullptr;
  const bool usable = Reserve(fd, reserved_, end, margin) == 0 &&
                      (end <= extents_[extent_count_ - 1].end || TryMap(fd, begin, end));
  if (!usable) std::ignore = ftruncate(fd, static_cast<off_t>(reserved_));
  close(fd);
  if (!usable) return nullptr;
  // Saves a page fault per page on the hot path. Older kernels refuse, at no other cost.
  madvise(address(reserved_), end - reserved_, kPopulateWrite);
  reserved_ = end;
  return address(begin);
}

abi::ChunkHeader* Segment::TryPlace(abi::ChunkHeader fresh, const char* name, uint64_t margin) {
  const uint64_t offset = header_->used;
  std::byte* const place = offset == 0 ? nullptr : TryReserve(offset, offset + fresh.size, margin);
  if (place == nullptr) return nullptr;
  const auto table = static_cast<size_t>(fresh.table);
  fresh.first_id = last_ids_[table] + 1;
  last_ids_[table] += fresh.capacity;
  snprintf(fresh.name, sizeof fresh.name, "%s", name != nullptr ? name : kTableNames[table]);
  auto* chunk = reinterpret_cast<abi::ChunkHeader*>(place);
  *chunk = fresh;
  Publish(header_->used, offset + fresh.size);
  return chunk;
}

abi::ChunkHeader* Segment::TryAppend(abi::Table table, uint32_t row_size, uint32_t capacity,
                                     uint32_t thread, uint64_t margin) {
  const ScopedLock lock(mutex_);
  const uint64_t size = ChunkBytes(row_size, capacity);
  const uint64_t charge = table == abi::Table::kRing ? 0 : size;
  if (charge > table_budget_) return nullptr;
  abi::ChunkHeader* chunk =
      TryPlace({0, size, table, row_size, capacity, 0, thread}, nullptr, margin);
  if (chunk != nullptr) table_budget_ -= charge;
  return chunk;
}

abi::ChunkHeader* Segment::TryAppendSpare(abi::Table table, uint32_t row_size, uint32_t capacity,
                                          const char* name) {
  const ScopedLock lock(mutex_);
  const uint64_t size = ChunkBytes(row_size, capacity);
  // A ring leaves room for the totals of points and regions too.
  const uint64_t kept = table == abi::Table::kRing ? kKeptFromSpareRings : 0;
  if (size + kept > spare_budget_) return nullptr;
  const uint64_t margin = std::min(table_budget_, kRoomForTables) + spare_margin_ + kept;
  abi::ChunkHeader* chunk = TryPlace({0, size, table, row_size, capacity}, name, margin);
  if (chunk != nullptr) spare_budget_ -= size;
  return chunk;
}

void Segment::SetSpareRoom(uint64_t bytes, uint64_t margin) {
  const ScopedLock lock(mutex_);
  spare_budget_ = bytes;
  spare_margin_ = margin;
}

bool Segment::IsGrowing() {
  if (pthread_mutex_trylock(&mutex_) != 0) return true;
  pthread_mutex_unlock(&mutex_);
  return false;
}

void Segment::SetTableBudget(uint64_t bytes) {
  const ScopedLock lock(mutex_);
  table_budget_ = bytes;
}

void Segment::RaiseTableBudget(uint64_t bytes) {
  const ScopedLock lock(mutex_);
  table_budget_ += bytes;
}

void Segment::Disown() {
  for (const Extent& extent : std::span(extents_).first(extent_count_)) {
    // A failure leaves the parent's mapping, which the child has stopped using anyway.
    std::ignore = mmap(extent.base, extent.end - extent.begin, PROT_READ | PROT_WRITE,
                       MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  }
  if (IsOwnFile(spare_fd_)) close(spare_fd_);
  mutex_ = PTHREAD_MUTEX_INITIALIZER;
}

void Segment::Remove() {
  shm_unlink(name_);
  for (const Extent& extent : std::span(extents_).first(std::exchange(extent_count_, 0))) {
    munmap(extent.base, extent.end - extent.begin);
  }
  if (IsOwnFile(spare_fd_)) close(spare_fd_);
  header_ = nullptr;
}

}  // namespace uctrace::recorder
