#include "agent/core/ops.h"

#include <cstring>

#include "agent/core/recording.h"

namespace uctrace::agent {

bool TryRecordOps() {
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
