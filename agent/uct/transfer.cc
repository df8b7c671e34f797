#include "agent/uct/transfer.h"

namespace uctrace::agent::uct {
namespace {

// The first word of a short message travels as its header.
ucp::PendingOp* OwnerOfShort(Thread& thread, const Clues& clues, uint32_t endpoint) {
  const auto word = [&](size_t offset) {
    return ucp::wire::WordAt(clues.payload, clues.length, offset - sizeof clues.header);
  };
  if (clues.id == ucp::wire::kReadyToReceive) {
    return ucp::FindReceiveAt(word(ucp::wire::kReceiveBufferOffset));
  }
  ucp::Unsent wanted{.tag = clues.header, .uct_endpoint = endpoint};
  if (clues.id == ucp::wire::kReadyToSend) {
    wanted.bytes = word(ucp::wire::kSendSizeOffset);
  } else {
    wanted.buffer = reinterpret_cast<uintptr_t>(clues.payload);
  }
  return ucp::FindUnsent(thread, wanted);
}

}  // namespace

void SetOrigin(const ucp::PendingOp& op, abi::Record& record) {
  record.flags = (record.flags & ~kFlagOriginUnknown) | kFlagLater;
  record.site = op.record.site;
  record.call = op.record.call;
  record.ucx.ucp = op.record.ucx.ucp;
  record.ucx.ucp_op = op.record.op;
}

Attribution Attribute(Thread& thread, Reach reach, const Clues& clues, abi::Record& record) {
  Attribution found{ucp::FindByInnerPointer(clues.completion)};
  if (found.op == nullptr) found.op = ucp::FindByPackArgument(clues.pack_argument);
  if (found.op == nullptr && clues.landing != nullptr) {
    found = {ucp::FindReceiveAt(reinterpret_cast<uintptr_t>(clues.landing)), true};
  }
  if (found.op == nullptr && reach == Reach::kOwnGpu && kOps[record.op].kind == OpKind::kPut) {
    found = {ucp::FindReceiveAt(record.ucx.address), true};  // It copies a message to its GPU.
  }
  if (found.op == nullptr && clues.is_short_send) {
    found = {OwnerOfShort(thread, clues, record.ucx.endpoint)};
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
