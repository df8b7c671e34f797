// One thing that a thread did, at any layer.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "model/vocabulary.h"

namespace uctrace::model {

using TimeNs = int64_t;  // Since the Unix epoch, by the clock of the process's host. 0 is "never".
using DurationNs = int64_t;

using OpId = uint16_t;    // Indexes an OpTable; 0 is "none".
using SiteId = uint32_t;  // Indexes Process::sites; 0 is "none".

constexpr bool IsUcx(Layer layer) { return layer == Layer::kUcp || layer == Layer::kUct; }

// A layer that only the segment names. Its events are calls with a duration, a size and a peer.
constexpr bool IsOtherLayer(Layer layer) { return layer > Layer::kApplication; }

struct Op {
  std::string name;
  Layer layer = Layer::kNone;
  OpKind kind = OpKind::kOther;
  uint16_t traits = 0;
  std::string other_layer;  // The printable name of a layer that IsOtherLayer. See LayerName.

  bool Has(OpTrait trait) const { return (traits & trait) != 0; }
};

// Each agent build numbers its ops and other layers in its own way: compare them between processes
// by name.
using OpTable = std::vector<Op>;

// The fields mean what those of abi::Record do, but ids are indexes into the Process's vectors.
struct Event {
  TimeNs time = 0;
  DurationNs duration = 0;  // Of regions, and of calls outside UCX.
  uint64_t bytes = 0;
  uint64_t extra = 0;
  uint64_t address = 0;
  uint64_t position = 0;  // In its ring. Unfinished calls and open poll runs come after all others.
  int32_t tid = 0;
  int32_t status = 0;
  SiteId site = 0;
  uint32_t call = 0;
  uint32_t comm = kNoComm;
  int32_t peer = kNoPeer;
  int32_t tag = kNoTag;
  uint32_t ucp = 0;
  uint32_t endpoint = 0;
  uint32_t key = 0;
  OpId op = 0;
  OpId ucp_op = 0;
  uint16_t flags = 0;
  uint16_t thread = 0;  // The slot.
  Layer layer = Layer::kNone;
  Reduction reduction = Reduction::kNone;
  MemoryKind memory = MemoryKind::kHost;
  uint8_t gpu = 0;  // Indexes Process::gpus.

  bool Has(EventFlag flag) const { return (flags & flag) != 0; }
};

}  // namespace uctrace::model
