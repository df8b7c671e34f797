#include "agent/ops.h"

#include <cstring>

#include "agent/runtime/recording.h"
#include "recorder/ring_record.h"

namespace uctrace::agent {

static_assert(kOps.size() <= 1 << abi::kOpBits && EndOf(Layer::kUcp) <= 256);

bool TryRecordOps() {
  static constexpr abi::LayerRow kLayers[] = {{"mpi", Layer::kMpi},
                                              {"ucp", Layer::kUcp},
                                              {"uct", Layer::kUct},
                                              {"application", Layer::kApplication}};
  recorder::TableWriter<abi::LayerRow>(segment, abi::Table::kLayers).TryAddAll(kLayers);
  recorder::TableWriter<abi::OpRow> table(segment, abi::Table::kOps);
  if (!table.TryMakeRoom(kOps.size() - 1)) return false;
  for (const OpInfo& op : std::span(kOps).subspan(1)) {
    abi::OpRow row{{}, op.layer, op.kind, op.traits};
    memcpy(row.name, op.name, strnlen(op.name, sizeof row.name - 1));
    table.TryAdd(row);
  }
  return true;
}

}  // namespace uctrace::agent
