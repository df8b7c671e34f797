#include "agent/ucp/operation.h"

namespace uctrace::agent::ucp {

constinit LayerState layer;

void NoteRequest(Thread& thread, abi::Record& record, const Operation& operation, void* request,
                 bool issued) {
  const OpKind kind = kOps[record.op].kind;
  if (UCS_PTR_IS_ERR(request)) {
    record.status = UCS_PTR_STATUS(request);
    return;
  }
  if (request == thread.early.request) {
    record.status = thread.early.status;
    if (kind == OpKind::kReceive) record.bytes = thread.early.bytes;
    if (kind == OpKind::kReceive && record.bytes != kUnknownBytes) {
      record.ucx.address = thread.early.tag;
    }
    return;
  }
  // The nbi forms give no request: only a flush says that they are complete.
  const bool is_request = request != UCS_STATUS_PTR(UCS_INPROGRESS);
  const abi::UcpEndpointRow* endpoint = operation.endpoint ? operation.endpoint->row : nullptr;
  PendingOp* op =
      is_request ? Track(thread, request, record, operation.buffer, endpoint, issued) : nullptr;
  record.flags |= kFlagInProgress;  // Only now: copying a record just after a change to it stalls.
  if (!is_request) return;
  if (op != nullptr) op->has_callback = operation.has_callback;
  if (kind != OpKind::kSend) return;
  abi::ThreadRow& row = *thread.row;
  recorder::Store(row.send_progress, op ? SendProgress::kPending : SendProgress::kUnknown);
  thread.last_send = op;
  if (op == nullptr) return;
  op->watcher_call = &row.call.call;
  op->watcher = &row.send_progress;
}

}  // namespace uctrace::agent::ucp
