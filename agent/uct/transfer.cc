#include "agent/uct/transfer.h"

namespace uctrace::agent::uct {

void SetOrigin(const ucp::PendingOp& op, abi::Record& record) {
  record.flags = (record.flags & ~kFlagOriginUnknown) | kFlagLater;
  record.site = op.record.site;
  record.call = op.record.call;
  record.ucx.ucp = op.record.ucx.ucp;
  record.ucx.ucp_op = op.record.op;
}

Attribution Attribute(Thread& thread, const Clues& clues, abi::Record& record) {
  Attribution found{ucp::FindByInnerPointer(clues.completion)};
  if (found.op == nullptr) found.op = ucp::FindByPackArgument(clues.pack_argument);
  if (found.op == nullptr && clues.landing != nullptr) {
    found = {ucp::FindReceiveAt(reinterpret_cast<uintptr_t>(clues.landing)), true};
  }
  if (found.op == nullptr && clues.is_short_send) {
    found = {ucp::FindUnsent(thread, clues.payload, clues.header, record.ucx.endpoint)};
  }
  if (found.op != nullptr) {
    SetOrigin(*found.op, record);
    found.number = found.op->record.ucx.ucp;
    return found;
  }
  const bool inside = thread.frame != 0;
  record.flags |= kFlagOriginUnknown;
  record.site = inside ? thread.row->call.site : 0;
  record.call = inside ? thread.row->call.call : 0;
  return found;
}

void Consume(const Attribution& attribution, uint64_t bytes) {
  // The operation may have run a handler that ended its owner.
  ucp::PendingOp& op = *attribution.op;
  if (op.request == nullptr || op.record.ucx.ucp != attribution.number) return;
  if (attribution.by_landing) {
    ucp::AdvanceReceive(op, bytes);
  } else {
    op.issued = true;
  }
}

}  // namespace uctrace::agent::uct
