// What OTF2 calls an MPI call.
#pragma once

#include <otf2/otf2.h>

#include <cstdint>
#include <optional>

#include "model/event.h"

namespace uctrace::exports::otf2 {

// How many times the event's bytes a member of a collective sends or receives. As in Score-P, a
// member's own share counts.
enum class Blocks : uint8_t { kNone, kOne, kAll, kAllAtRoot, kBelow, kUpToOwn, kFromOwn, kAbove };

struct CallClass {
  OTF2_RegionRole role = OTF2_REGION_ROLE_FUNCTION;
  std::optional<OTF2_CollectiveOp> collective;
  Blocks sent = Blocks::kNone;
  Blocks received = Blocks::kNone;
  std::optional<OTF2_RmaAtomicType> atomic;
  std::optional<OTF2_IoOperationMode> io;
  bool on_window = false;      // Of a collective.
  bool completes_rma = false;  // It waits for the one-sided operations before it.
};

CallClass Classify(const model::Op& op);

uint64_t CountBlocks(Blocks blocks, uint32_t members, uint32_t own_rank, bool is_root);

}  // namespace uctrace::exports::otf2
