// What the MPI layer keeps per thread slot.
#pragma once

#include <bit>
#include <cstdint>

#include "agent/core/thread.h"
#include "agent/mpi/library.h"
#include "recorder/abi_gpu.h"

namespace uctrace::agent::mpi {

struct Request;

// An array that only grows. Outgrown memory is not freed: MPI may still write to it, if it is an
// error handler's own call that needs more.
template <typename T>
class Scratch {
 public:
  // Null if there is no memory.
  T* TryGet(size_t count) {
    if (count <= capacity_) [[likely]]
      return items_;
    const size_t capacity = std::bit_ceil(count);
    T* items = TryAllocate<T>(capacity);
    if (items == nullptr) return nullptr;
    capacity_ = capacity;
    return items_ = items;
  }

 private:
  T* items_ = nullptr;
  size_t capacity_ = 0;
};

// The requests that the current wait or test was given.
struct Awaited {
  Request** requests = nullptr;  // Null where one is inactive, complete or not tracked.
  size_t count = 0;
  Word statuses = 0;  // If there is one for each request, in their order.
};

struct ThreadState {
  explicit ThreadState(uint32_t slot)
      : channel_rows(segment, abi::Table::kChannels, slot),
        collective_rows(segment, abi::Table::kCollectiveSites, slot),
        request_rows(segment, abi::Table::kRequests, slot),
        gpu_traffic_rows(segment, abi::Table::kGpuTraffic, slot) {}

  LocalMap<abi::ChannelRow> channels;
  recorder::TableWriter<abi::ChannelRow> channel_rows;
  abi::ChannelRow no_channel{};  // For MPI_PROC_NULL, and what finds no room.
  Route receive_route;           // Of MPI_Sendrecv, whose site keeps that of its send.
  LocalMap<Shortcut> shortcuts;

  LocalMap<abi::CollectiveSiteRow> collective_sites;
  recorder::TableWriter<abi::CollectiveSiteRow> collective_rows;

  Pool<Request> requests;
  recorder::TableWriter<abi::RequestRow> request_rows;
  Scratch<Request*> awaited_scratch;
  Scratch<StatusBuffer> status_scratch;
  Awaited awaited;

  // The message that the last matched probe took.
  Word matched_message = 0;
  abi::MpiFields matched{};
  uint64_t matched_bytes = 0;
  uint64_t matched_number = 0;  // ChannelRow::posted.

  LocalMap<abi::GpuTrafficRow> gpu_traffic;
  recorder::TableWriter<abi::GpuTrafficRow> gpu_traffic_rows;

  uint32_t failed_call = 0;  // The last call whose error has been noted, or that its handler made.
  const Request* failed_request = nullptr;  // Of that call, if it is a wait and that is known.
};

}  // namespace uctrace::agent::mpi
