// What the MPI layer keeps per thread slot.
#pragma once

#include "agent/layers/mpi/channels.h"
#include "agent/layers/mpi/descriptors.h"
#include "agent/layers/mpi/known_poll.h"
#include "agent/layers/mpi/request.h"
#include "agent/layers/ucp/thread_state.h"
#include "recorder/abi_gpu.h"

namespace uctrace::agent::mpi {

// The requests that the current wait, test or start was given. MPI overwrites the program's array,
// so this is a copy. It lies in the segment, where a reader sees what the thread waits for.
struct Awaited {
  size_t count() const { return *shown; }

  Word handles = reinterpret_cast<Word>(&only);  // There is always room for one.
  uint64_t* shown = &unshown;                    // The chunk's `used`.
  size_t capacity = 0;
  uint64_t serial = 0;  // Of the newest request that they can mean.
  Word statuses = 0;    // Where those of the last call with several are, or 0.

  // For when the segment has no room.
  Word only = 0;
  uint64_t unshown = 0;
};

struct MatchedMessage {
  Word handle = 0;  // 0 once it is received.
  uint64_t partner = 0;
  int32_t tag = 0;
  uint64_t bytes = 0;
  uint64_t number = 0;  // ChannelRow::posted.
};

struct ThreadState {
  explicit ThreadState(uint32_t slot);

  DescriptorTable<MessageDescriptor> messages;
  DescriptorTable<CollectiveDescriptor> collectives;
  DescriptorTable<SiteDescriptor> waits;
  Pool<Request> requests;
  Awaited awaited;
  Scratch<StatusBuffer> statuses;

  recorder::TableWriter<Request> request_rows;
  Request rowless{};  // Holds the details of the next request if that will have no row.
  RowsByComm<abi::CollectiveSiteRow> collective_sites;
  abi::CommRow unknown_comm{};
  abi::CollectiveSiteRow uncounted_site{};
  // What the last collective has replaced in its CommRow and CollectiveSiteRow.
  abi::CollectiveEntry overwritten{};
  uint64_t last_at_site = 0;
  uint32_t more_signatures = 0;  // Rows of collective_sites that are not their site's first.

  // The newest messages that matched probes have taken, by turns.
  std::array<MatchedMessage, 64> matched{};
  uint32_t matched_count = 0;

  LocalMap<abi::GpuTrafficRow> gpu_traffic;
  recorder::TableWriter<abi::GpuTrafficRow> gpu_traffic_rows;

  uint32_t failed_call = 0;  // The last call whose error has been noted, or that its handler made.
  uint64_t closed_position = 0;  // In the ring, of the last call that a handler did not let finish.
  Word failed_request = 0;       // Of that call, if it is a wait and that is known.

  std::array<KnownPoll, abi::kMaxPolls> known_polls;  // As ThreadRow::polls.
  Channels channels;
};

// For a thread that `knows_mpi`.
[[gnu::always_inline]] inline ThreadState& StateOf(Thread& thread) {
  return *reinterpret_cast<ThreadState*>(&ucp::StateOf(thread) + 1);
}

}  // namespace uctrace::agent::mpi
