#include "agent/layers/mpi/members.h"

#include <pthread.h>

#include <algorithm>
#include <numeric>
#include <span>

#include "agent/layers/mpi/world.h"
#include "agent/record/local_map.h"
#include "agent/runtime/recording.h"
#include "recorder/digest.h"
#include "recorder/scoped_lock.h"

namespace uctrace::agent::mpi {
namespace {

constexpr uint32_t kRangeCap = 1 << 19;

pthread_mutex_t members_mutex = PTHREAD_MUTEX_INITIALIZER;
constinit recorder::TableWriter<abi::RangeRow> range_rows(segment, abi::Table::kRanges);
constinit LocalMap<Members> stored;

const Members& Intern(std::span<const abi::RangeRow> ranges) {
  const uint64_t digest = recorder::DigestBytes(ranges.data(), ranges.size_bytes());
  const auto count = static_cast<uint32_t>(ranges.size());
  const recorder::ScopedLock lock(members_mutex);
  if (const Members* known = stored.Find(digest, count)) return *known;
  const bool room = range_rows.size() + count <= ScaledCap(kRangeCap) &&
                    range_rows.TryMakeRoom(count) && stored.TryMakeRoom();
  int32_t* starts = room ? TryAllocate<int32_t>(count) : nullptr;
  Members* members = starts == nullptr ? nullptr : TryNew<Members>();
  if (members == nullptr) {
    free(starts);
    segment.CountDrop(Drop::kCommunicators);
    return kUnknownMembers;
  }
  const auto rows = range_rows.TryAddAll(ranges);
  *members = {digest, 0, rows.id, count, rows.row, starts};
  for (const abi::RangeRow& range : ranges) {
    *starts++ = members->size;
    members->size += static_cast<int32_t>(range.count);
    members->has_outsiders |= range.first == kUnknownPeer;
  }
  stored.Add(digest, count, members);
  return *members;
}

// Returns how many ranges it wrote; at most one per rank.
size_t Compress(std::span<const int> ranks, abi::RangeRow* ranges) {
  size_t count = 0;
  for (const int given : ranks) {
    const int32_t rank = given < 0 ? kUnknownPeer : given;
    if (abi::RangeRow* last = count == 0 ? nullptr : &ranges[count - 1];
        last != nullptr && (rank < 0) == (last->first < 0)) {
      if (last->count == 1) last->stride = rank - last->first;
      if (rank == last->first + int64_t{last->stride} * last->count) {
        ++last->count;
        continue;
      }
    }
    ranges[count++] = {rank, rank < 0 ? 0 : 1, 1};
  }
  return count;
}

const Members& Translate(Word group, Word world) {
  int size = 0;
  if (library.group_size(group, &size) != 0 || size <= 0) return kUnknownMembers;
  const Members* members = &kUnknownMembers;
  int* ranks = TryAllocate<int>(2 * static_cast<size_t>(size));
  auto* ranges = TryAllocate<abi::RangeRow>(size);
  if (ranks != nullptr && ranges != nullptr) {
    std::iota(ranks, ranks + size, 0);
    if (library.group_translate_ranks(group, size, ranks, world, ranks + size) == 0) {
      members = &Intern({ranges, Compress({ranks + size, static_cast<size_t>(size)}, ranges)});
    }
  }
  free(ranks);
  free(ranges);
  return *members;
}

}  // namespace

int32_t Members::SearchRanges(int32_t rank) const {
  const auto index = std::upper_bound(starts + 1, starts + range_count, rank) - starts - 1;
  return ranges[index].first + ranges[index].stride * (rank - starts[index]);
}

const Members& WorldMembers(int32_t size) {
  const abi::RangeRow all{0, 1, static_cast<uint32_t>(size)};
  return Intern({&all, 1});
}

const Members& QueryGroup(Word group) {
  Word world = 0;  // Zeroed, since MPICH writes only the low half.
  if (!TryGetWorldGroup(world)) return kUnknownMembers;
  const Members& members = Translate(group, world);
  library.group_free(&world);
  return members;
}

const Members& QueryMembers(Word comm, bool remote) {
  Word group = 0;
  if ((remote ? library.comm_remote_group : library.comm_group)(comm, &group) != 0) {
    return kUnknownMembers;
  }
  const Members& members = QueryGroup(group);
  library.group_free(&group);
  return members;
}

}  // namespace uctrace::agent::mpi
