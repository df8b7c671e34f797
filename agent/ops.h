// Every call and operation that the agent records, numbered. The segment carries this list, so the
// numbers may change from build to build.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "model/vocabulary.h"

namespace uctrace::agent {

enum class Op : uint16_t {
  kNone,
  kThreadChange,
#define UCT_OP(name, ...) uct_##name,
#include "agent/layers/uct/ops.def"
#undef UCT_OP
#define UCP_OP(name, ...) ucp_##name,
#include "agent/layers/ucp/ops.def"
#undef UCP_OP
#define MPI_CALL(name, ...) MPI_##name,
#include "agent/layers/mpi/calls.def"
#undef MPI_CALL
  kPoint,
  kRegion,
  kObjectRecord,
  kCount
};

struct OpInfo {
  const char* name;
  Layer layer;
  OpKind kind;
  uint16_t traits;
  const char* parameters;  // Of an MPI call: "buf, count, ...".
  bool large;              // A large-count form: its counts have 64 bits.

  constexpr bool Has(OpTrait trait) const { return (traits & trait) != 0; }
};

inline constexpr std::array<OpInfo, static_cast<size_t>(Op::kCount)> kOps = {{
    {"", Layer::kNone, OpKind::kOther, 0},
    {"thread_change", Layer::kNone, OpKind::kThreadChange, 0},
#define UCT_OP(name, kind, traits) {"uct_" #name, Layer::kUct, OpKind::kind, traits},
#include "agent/layers/uct/ops.def"
#undef UCT_OP
#define UCP_OP(name, kind, traits) {"ucp_" #name, Layer::kUcp, OpKind::kind, traits},
#include "agent/layers/ucp/ops.def"
#undef UCP_OP
#define MPI_CALL(name, handler, kind, traits, ...) \
  {"MPI_" #name, Layer::kMpi,  OpKind::kind,       \
   traits,       #__VA_ARGS__, std::string_view(#name).ends_with("_c")},
#include "agent/layers/mpi/calls.def"
#undef MPI_CALL
    {"point", Layer::kApplication, OpKind::kPoint, 0},
    {"region", Layer::kApplication, OpKind::kRegion, 0},
    {"record", Layer::kApplication, OpKind::kObjectRecord, 0},
}};

constexpr uint16_t IdOf(Op op) { return static_cast<uint16_t>(op); }
constexpr const OpInfo& InfoOf(Op op) { return kOps[IdOf(op)]; }

// A large-count form matches the plain one in another rank.
constexpr Op PlainFormOf(Op op) { return InfoOf(op).large ? static_cast<Op>(IdOf(op) - 1) : op; }

// The lowest id above those of all ops up to this layer's. UCT's come first, then UCP's.
constexpr uint16_t EndOf(Layer layer) {
  uint16_t end = kOps.size();
  while (kOps[end - 1].layer != layer) --end;
  return end;
}

bool TryRecordOps();

}  // namespace uctrace::agent
