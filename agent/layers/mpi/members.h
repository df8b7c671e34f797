// The members of a communicator, as strided ranges of world ranks.
#pragma once

#include <cstdint>

#include "agent/layers/mpi/library.h"
#include "recorder/abi.h"

namespace uctrace::agent::mpi {

// Equal lists are stored once, and never freed.
struct Members {
  uint64_t digest = 0;
  int32_t size = 0;
  uint32_t first_id = 0;
  uint32_t range_count = 0;
  const abi::RangeRow* ranges = nullptr;
  const int32_t* starts = nullptr;  // The communicator's rank of each range's first member.
  bool has_outsiders = false;

  // kUnknownPeer if there is no such rank.
  [[gnu::always_inline]] int32_t WorldRank(int32_t rank) const {
    if (static_cast<uint32_t>(rank) >= static_cast<uint32_t>(size)) return kUnknownPeer;
    return range_count == 1 ? ranges->first + ranges->stride * rank : SearchRanges(rank);
  }
  int32_t SearchRanges(int32_t rank) const;
};

// Stands for members that could not be learned or stored.
inline constexpr Members kUnknownMembers;

const Members& WorldMembers(int32_t size);

// These ask MPI, which needs no traffic for it.
const Members& QueryGroup(Word group);
const Members& QueryMembers(Word comm, bool remote);

}  // namespace uctrace::agent::mpi
