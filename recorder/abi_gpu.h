// The rows of the tables kGpus and kGpuTraffic. The rules at the top of abi.h hold for them.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "model/vocabulary.h"

namespace uctrace::abi {

// Records name a GPU in six bits.
inline constexpr uint32_t kMaxGpus = 63;

// A GPU on which the process has had a context or a buffer. Without one, the table has no chunk.
struct GpuRow {
  uint8_t uuid[16];  // Of the physical GPU, also where the process sees a MIG instance.
  char pci[16];      // "0000:3B:00.0"
  char name[60];
  int32_t ordinal;  // After CUDA_VISIBLE_DEVICES.
};
static_assert(sizeof(GpuRow) == 96);

using UuidText = std::array<char, sizeof "GPU-01234567-89ab-cdef-0123-456789abcdef">;

// As nvidia-smi prints it, with a NUL at the end.
constexpr UuidText UuidOf(const GpuRow& gpu) {
  constexpr char kDigits[] = "0123456789abcdef";
  UuidText text{'G', 'P', 'U'};
  size_t at = 3;
  for (size_t i = 0; i < sizeof gpu.uuid; ++i) {
    if (i == 0 || i == 4 || i == 6 || i == 8 || i == 10) text[at++] = '-';
    text[at++] = kDigits[gpu.uuid[i] >> 4];
    text[at++] = kDigits[gpu.uuid[i] & 15];
  }
  return text;
}

enum class GpuWay : uint8_t { kSent = 0, kReceived = 1, kOther = 2, kExposed = 3 };

// Per thread: the part of a channel's totals that was on one kind of CUDA memory of one GPU. It is
// counted when the ChannelRow is, and merged like it. kOther has no communicator, peer or tag, and
// kExposed only the window.
struct GpuTrafficRow {
  uint32_t comm;
  int32_t peer;
  int32_t tag;
  GpuWay way;
  MemoryKind memory;
  uint8_t gpu;  // A row of kGpus; 0 if the driver would not describe it.
  uint8_t reserved;
  uint64_t messages;  // Counter.
  uint64_t bytes;     // Counter.
  // Counter: the sum of a digest of each message's number, which is ChannelRow::sends or ::posted
  // as it began. Where both ends have the same sum, they have counted the same messages.
  uint64_t numbers;
};
static_assert(sizeof(GpuTrafficRow) == 40);

}  // namespace uctrace::abi
