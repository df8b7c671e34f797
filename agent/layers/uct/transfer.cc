#include "agent/layers/uct/transfer.h"

#include "agent/layers/ucp/pending.h"

namespace uctrace::agent::uct {

void FindOrigin(const Thread& thread, Clues clues, abi::RingRecord& record) {
  if (const auto owner = ucp::OwnerOf(thread, clues.completion, clues.pack_argument)) {
    record.flags = kFlagLater;
    record.site = owner->site;
    record.call = owner->call;
    record.ucp = owner->ucp;
    return;
  }
  // It may answer an operation that has just completed, and then has that one's clue.
  const bool answers =
      (thread.scope.flags & abi::kClueOfReceive) != 0 && clues.kind != abi::kClueOfReceive;
  record.flags = kFlagOriginUnknown | (answers ? abi::kClueOfReceive : clues.kind);
  record.ucp = answers ? thread.scope.ucp : static_cast<uint32_t>(clues.value);
  if ((record.flags & abi::kClueOfSend) != 0) record.address = clues.tag;
  record.site = thread.frame != 0 ? thread.row->packed_call.site & abi::kIdMask : 0;
  record.call = thread.frame != 0 ? thread.row->packed_call.call : 0;
}

}  // namespace uctrace::agent::uct
