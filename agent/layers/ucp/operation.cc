#include "agent/layers/ucp/operation.h"
#include "recorder/scoped_lock.h"

namespace uctrace::agent::ucp {

void MarkScope(Thread& thread, const void* buffer, bool is_list) {
  if (is_list) buffer = static_cast<const ucp_dt_iov_t*>(buffer)->buffer;
  const cuda::Memory found = cuda::Locate(thread, reinterpret_cast<uintptr_t>(buffer));
  abi::SetMemory(thread.scope, found.memory, found.gpu);
}

void NoteEndAtOnce(Thread& thread, abi::RingRecord& record, void* result, void* own_request) {
  const auto op = static_cast<Op>(abi::OpOf(record));
  const EarlyCompletion& early = thread.ucx->early;
  const bool receives = InfoOf(op).kind == OpKind::kReceive;
  const auto received = [&](uint64_t bytes, uint64_t tag) {
    record.flags &= ~abi::kHasUnknownBytes;
    abi::SetBytes(record, bytes);
    if (bytes != kUnknownBytes) record.address = tag;
  };
  if (UCS_PTR_IS_ERR(result)) return abi::AddUcxStatus(record, UCS_PTR_STATUS(result));
  if (result != nullptr) {
    if (!IsSoleThread(&thread)) DiscardLeft(result);
    if (receives) received(early.bytes, early.tag);
    abi::AddUcxStatus(record, early.status);
  } else if (receives && op != Op::ucp_am_recv_data_nbx) {
    ucp_tag_recv_info_t info{};
    const bool known = own_request != nullptr && TryReadReceive(own_request, info);
    received(known ? info.length : kUnknownBytes, info.sender_tag);
  }
}

abi::SiteRow& AddInnerTotals(Thread& thread, Op op) {
  return *(thread.ucx->inner_totals[IdOf(op)] = thread.SiteFor(op, nullptr).row);
}

uint16_t AddTagMask(uint64_t mask) {
  static pthread_mutex_t masks_mutex = PTHREAD_MUTEX_INITIALIZER;
  static constinit recorder::TableWriter<uint64_t> rows(segment, abi::Table::kTagMasks);
  for (uint16_t id = 1; id < layer.tag_masks.size(); ++id) {
    if (layer.tag_masks[id] == 0) {
      const recorder::ScopedLock lock(masks_mutex);
      if (layer.tag_masks[id] == 0 && rows.TryAdd(mask).id != id) break;
      if (layer.tag_masks[id] == 0) layer.tag_masks[id] = mask;
    }
    if (layer.tag_masks[id] == mask) return id;
  }
  segment.CountDrop(Drop::kOtherRows);
  return 0;
}

}  // namespace uctrace::agent::ucp
