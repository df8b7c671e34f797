#include "agent/layers/uct/transfer.h"

#include "agent/layers/ucp/pending.h"

namespace uctrace::agent::uct {

namespace {

// Gives the record of an operation outside any UCP scope its flags and its origin, or else a clue.
void FindOrigin(const Thread& thread, const Clues& clues, abi::RingRecord& record) {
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
  record.site = thread.IsInCall() ? thread.row->packed_call.site & abi::kIdMask : 0;
  record.call = thread.IsInCall() ? thread.row->packed_call.call : 0;
}

}  // namespace

abi::TrafficRow& Prepare(Thread& thread, Op op, Endpoint& endpoint, const Transfer& transfer,
                         const Clues& clues, abi::RingRecord& record) {
  abi::TrafficRow* traffic = (*endpoint.traffic)[IdOf(op)];
  if (traffic == nullptr) traffic = &AddTraffic(endpoint, op);
  record.address = transfer.address;
  if (thread.HasScope()) {
    TakeOriginFromScope(thread, endpoint, record);
    record.flags = thread.scope.flags & kFlagLater;
  } else {
    FindOrigin(thread, clues, record);
  }
  const bool is_zero_copy = InfoOf(op).Has(kTraitZeroCopy);
  if (is_zero_copy) thread.reusable_time = 0;
  Describe(record, op, endpoint, transfer, thread.MakeStamp(), record.flags);
  if (is_zero_copy) thread.reusable_time = 0;
  if (!cuda::IsDriverLoaded()) return *traffic;
  const GpuTransfer on_gpu =
      LocateTransfer(thread, endpoint, op, transfer.buffer, transfer.address);
  abi::SetMemory(record, on_gpu.memory.memory, on_gpu.memory.gpu);
  return on_gpu.traffic != nullptr ? *on_gpu.traffic : *traffic;
}

}  // namespace uctrace::agent::uct
