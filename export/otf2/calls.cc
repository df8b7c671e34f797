#include "export/otf2/calls.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <string>
#include <string_view>

namespace uctrace::exports::otf2 {
namespace {

using enum Blocks;

struct Collective {
  std::string_view name;
  OTF2_CollectiveOp op;
  OTF2_RegionRole role;
  Blocks sent = kNone;  // Also where the size is not recorded.
  Blocks received = kNone;
};

constexpr OTF2_RegionRole kOneToAll = OTF2_REGION_ROLE_COLL_ONE2ALL;
constexpr OTF2_RegionRole kAllToOne = OTF2_REGION_ROLE_COLL_ALL2ONE;
constexpr OTF2_RegionRole kAllToAll = OTF2_REGION_ROLE_COLL_ALL2ALL;
constexpr OTF2_RegionRole kOther = OTF2_REGION_ROLE_COLL_OTHER;

constexpr auto kCollectives = std::to_array<Collective>({
    {"barrier", OTF2_COLLECTIVE_OP_BARRIER, OTF2_REGION_ROLE_BARRIER},
    {"bcast", OTF2_COLLECTIVE_OP_BCAST, kOneToAll, kAllAtRoot, kOne},
    {"scatter", OTF2_COLLECTIVE_OP_SCATTER, kOneToAll, kAllAtRoot, kOne},
    {"scatterv", OTF2_COLLECTIVE_OP_SCATTERV, kOneToAll},
    {"reduce", OTF2_COLLECTIVE_OP_REDUCE, kAllToOne, kOne, kAllAtRoot},
    {"gather", OTF2_COLLECTIVE_OP_GATHER, kAllToOne, kOne, kAllAtRoot},
    {"gatherv", OTF2_COLLECTIVE_OP_GATHERV, kAllToOne},
    {"allreduce", OTF2_COLLECTIVE_OP_ALLREDUCE, kAllToAll, kAll, kAll},
    {"allgather", OTF2_COLLECTIVE_OP_ALLGATHER, kAllToAll, kAll, kAll},
    {"allgatherv", OTF2_COLLECTIVE_OP_ALLGATHERV, kAllToAll, kNone, kOne},
    {"alltoall", OTF2_COLLECTIVE_OP_ALLTOALL, kAllToAll, kAll, kAll},
    {"alltoallv", OTF2_COLLECTIVE_OP_ALLTOALLV, kAllToAll},
    {"alltoallw", OTF2_COLLECTIVE_OP_ALLTOALLW, kAllToAll},
    {"reduce_scatter", OTF2_COLLECTIVE_OP_REDUCE_SCATTER, kAllToAll, kOne, kNone},
    {"reduce_scatter_block", OTF2_COLLECTIVE_OP_REDUCE_SCATTER_BLOCK, kAllToAll, kAll, kAll},
    {"scan", OTF2_COLLECTIVE_OP_SCAN, kOther, kFromOwn, kUpToOwn},
    {"exscan", OTF2_COLLECTIVE_OP_EXSCAN, kOther, kAbove, kBelow},
    {"win_fence", OTF2_COLLECTIVE_OP_BARRIER, OTF2_REGION_ROLE_RMA},
    {"win_free", OTF2_COLLECTIVE_OP_DESTROY_HANDLE, OTF2_REGION_ROLE_RMA},
});

// "allreduce" for MPI_Iallreduce, MPI_Allreduce_init_c and their kin.
std::string PlainName(const model::Op& op) {
  std::string name = op.name.substr(op.name.find('_') + 1);
  for (char& c : name) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  for (const std::string_view ending : {"_c", "_init"}) {
    if (name.ends_with(ending)) name.erase(name.size() - ending.size());
  }
  if (op.Has(kTraitNonblocking) && name.starts_with('i')) name.erase(0, 1);
  return name;
}

bool Holds(std::string_view name, std::string_view part) {
  return name.find(part) != std::string_view::npos;
}

CallClass ClassifyFileAccess(std::string_view name) {
  if (!Holds(name, "read") && !Holds(name, "write")) return {OTF2_REGION_ROLE_FILE_IO_METADATA};
  if (name.ends_with("_end")) return {OTF2_REGION_ROLE_FILE_IO};
  return {.role = OTF2_REGION_ROLE_FILE_IO,
          .io = Holds(name, "read") ? OTF2_IO_OPERATION_MODE_READ : OTF2_IO_OPERATION_MODE_WRITE};
}

CallClass ClassifyCollective(std::string_view name) {
  const auto known = std::ranges::find(kCollectives, name, &Collective::name);
  if (known != kCollectives.end()) {
    const bool on_window = known->role == OTF2_REGION_ROLE_RMA;
    return {known->role, known->op, known->sent, known->received, {}, {}, on_window, on_window};
  }
  // OTF2 has no neighbour collectives, and Scalasca 2.6 aborts on those that make a communicator.
  return {kOther};
}

OTF2_RmaAtomicType AtomicType(std::string_view name) {
  if (Holds(name, "swap")) return OTF2_RMA_ATOMIC_TYPE_COMPARE_AND_SWAP;
  return Holds(name, "get") || Holds(name, "fetch") ? OTF2_RMA_ATOMIC_TYPE_FETCH_AND_ACCUMULATE
                                                    : OTF2_RMA_ATOMIC_TYPE_ACCUMULATE;
}

}  // namespace

CallClass Classify(const model::Op& op) {
  const std::string name = PlainName(op);
  if (name.starts_with("file_") && op.kind != OpKind::kLocal) return ClassifyFileAccess(name);
  switch (op.kind) {
    case OpKind::kSend:
    case OpKind::kReceive:
    case OpKind::kSendReceive:
    case OpKind::kProbe:
      return {OTF2_REGION_ROLE_POINT2POINT};
    case OpKind::kCollective:
      return ClassifyCollective(name);
    case OpKind::kPut:
    case OpKind::kGet:
      return {OTF2_REGION_ROLE_RMA};
    case OpKind::kAtomic:
      return {.role = OTF2_REGION_ROLE_RMA, .atomic = AtomicType(name)};
    case OpKind::kEpoch:
      return {.role = OTF2_REGION_ROLE_RMA,
              .completes_rma =
                  Holds(name, "unlock") || Holds(name, "flush") || Holds(name, "complete")};
    default:
      return {};
  }
}

uint64_t CountBlocks(Blocks blocks, uint32_t members, uint32_t own_rank, bool is_root) {
  switch (blocks) {
    case kNone:
      return 0;
    case kOne:
      return 1;
    case kAll:
      return members;
    case kAllAtRoot:
      return is_root ? members : 0;
    case kBelow:
      return own_rank;
    case kUpToOwn:
      return own_rank + 1;
    case kFromOwn:
      return members - own_rank;
    case kAbove:
      return members - own_rank - 1;
  }
  return 0;
}

}  // namespace uctrace::exports::otf2
