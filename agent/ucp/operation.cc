#include "agent/ucp/operation.h"

namespace uctrace::agent::ucp {

constinit LayerState layer;

void MarkBuffer(Thread& thread, abi::Record& record, const void* buffer, bool is_list) {
  if (is_list) buffer = static_cast<const ucp_dt_iov_t*>(buffer)->buffer;
  cuda::Locate(thread, reinterpret_cast<uintptr_t>(buffer)).Mark(record.ucx);
}

void NoteRequest(Thread& thread, abi::Record& record, const Operation& operation, void* request,
                 bool issued) {
  const OpKind kind = kOps[record.op].kind;
  if (UCS_PTR_IS_ERR(request)) {
    record.status = UCS_PTR_STATUS(request);
    return;
  }
  if (request == thread.early.request) {
    DiscardLeft(request);
    record.status = thread.early.status;
    if (kind == OpKind::kReceive) record.bytes = thread.early.bytes;
    if (kind == OpKind::kReceive && record.bytes != kUnknownBytes) {
      record.ucx.address = thread.early.tag;
    }
    return;
  }
  // The nbi forms give no request: only a flush says that they are complete.
  if (request != UCS_STATUS_PTR(UCS_INPROGRESS)) {
    const abi::UcpEndpointRow* endpoint = operation.endpoint ? operation.endpoint->row : nullptr;
    Track(thread, record, {request, operation.buffer, endpoint, issued, operation.has_callback});
  }
  record.flags |= kFlagInProgress;  // Only now: copying a record just after a change to it stalls.
}

}  // namespace uctrace::agent::ucp
