#include "agent/ucp/completions.h"

#include "agent/core/symbols.h"
#include "agent/ucp/pending.h"

namespace uctrace::agent::ucp {
namespace {

Outcome OutcomeOf(ucs_status_t status, const ucp_tag_recv_info_t* info) {
  // UCP fills the info of a truncated receive too, but not that of a cancelled one.
  if (info == nullptr || (status != UCS_OK && status != UCS_ERR_MESSAGE_TRUNCATED)) return {status};
  return {status, 0, true, true, info->length, info->sender_tag};
}

constinit Next<ucs_status_t(void*)> next_check("ucp_request_check_status");
constinit Next<ucs_status_t(void*, ucp_tag_recv_info_t*)> next_test("ucp_request_test");
constinit Next<ucs_status_t(void*, ucp_tag_recv_info_t*)> next_tag_test(
    "ucp_tag_recv_request_test");
constinit Next<int(void*)> next_is_completed("ucp_request_is_completed");
constinit Next<void(void*)> next_free("ucp_request_free");
constinit Next<void(void*)> next_release("ucp_request_release");

// For a request that the program has seen end, or is about to give up.
void Settle(void* request, PendingOp& op) {
  // UCP's test of a receive calls its plain check through the PLT, and so comes back here.
  if (std::exchange(op.settling, true)) return;
  ucp_tag_recv_info_t info{};
  const bool tagged =
      kOps[op.record.op].kind == OpKind::kReceive && op.record.op != IdOf(Op::ucp_am_recv_data_nbx);
  const ucs_status_t status =
      tagged ? next_tag_test.Get()(request, &info) : next_check.Get()(request);
  Complete(request, status == UCS_INPROGRESS ? Outcome{status, kFlagReleased}
                                             : OutcomeOf(status, tagged ? &info : nullptr));
}

void SettleIfTracked(void* request) {
  if (PendingOp* op = FindPending(request)) Settle(request, *op);
}

template <typename... Arguments>
[[gnu::noinline]] ucs_status_t CheckAndSettle(Next<ucs_status_t(void*, Arguments...)>& next,
                                              void* request, Arguments... arguments) {
  auto* check = next.Get();
  if (check == nullptr) return UCS_ERR_UNSUPPORTED;
  const ucs_status_t status = check(request, arguments...);
  if (status != UCS_INPROGRESS) SettleIfTracked(request);
  return status;
}

template <typename... Arguments>
[[gnu::always_inline]] inline ucs_status_t Check(Next<ucs_status_t(void*, Arguments...)>& next,
                                                 void* request, Arguments... arguments) {
  // Open MPI tests even a receive that was over at once.
  auto* check = next.Found();
  if (shortcut.stage == Stage::kUcpDone && check != nullptr) return check(request, arguments...);
  return CheckAndSettle(next, request, arguments...);
}

}  // namespace

template <Results kResults>
void OnCompletion(AnyCallback callback, uintptr_t request, uintptr_t status, uintptr_t third,
                  uintptr_t fourth) {
  LeaveAnyShortcut();
  const auto result = static_cast<ucs_status_t>(static_cast<int8_t>(status));
  const Outcome outcome = kResults == Results::kTagInfo
                              ? OutcomeOf(result, reinterpret_cast<ucp_tag_recv_info_t*>(third))
                              : Outcome{result, 0, kResults == Results::kLength, false, third};
  const bool tracked = CompleteOrLeave(reinterpret_cast<void*>(request), outcome);
  Thread* thread = current_thread;
  if (thread == nullptr) return callback(request, status, third, fourth);
  {
    const ScopedUcpScope scope(*thread, {});  // What the callback does is its own affair.
    callback(request, status, third, fourth);
  }
  if (tracked) return;
  thread->early = {reinterpret_cast<void*>(request), result,
                   outcome.has_bytes ? outcome.bytes : kUnknownBytes, outcome.tag};
}
template void OnCompletion<Results::kNothing>(AnyCallback, uintptr_t, uintptr_t, uintptr_t,
                                              uintptr_t);
template void OnCompletion<Results::kTagInfo>(AnyCallback, uintptr_t, uintptr_t, uintptr_t,
                                              uintptr_t);
template void OnCompletion<Results::kLength>(AnyCallback, uintptr_t, uintptr_t, uintptr_t,
                                             uintptr_t);

bool TryReadReceive(void* request, ucp_tag_recv_info_t& info) {
  return next_tag_test.Get()(request, &info) == UCS_OK;
}

UCTRACE_EXPORT ucs_status_t ucp_request_check_status(void* request) {
  return Check(next_check, request);
}

UCTRACE_EXPORT ucs_status_t ucp_request_test(void* request, ucp_tag_recv_info_t* info) {
  return Check(next_test, request, info);
}

UCTRACE_EXPORT ucs_status_t ucp_tag_recv_request_test(void* request, ucp_tag_recv_info_t* info) {
  return Check(next_tag_test, request, info);
}

UCTRACE_EXPORT int ucp_request_is_completed(void* request) {
  auto* next = next_is_completed.Get();
  const int completed = next == nullptr ? 0 : next(request);
  if (completed != 0) SettleIfTracked(request);
  return completed;
}

UCTRACE_EXPORT void ucp_request_free(void* request) {
  SettleIfTracked(request);
  if (auto* next = next_free.Get()) next(request);
}

// Unlike ucp_request_free, this leaves the callback in force.
UCTRACE_EXPORT void ucp_request_release(void* request) {
  PendingOp* op = FindPending(request);
  if (op != nullptr && (!op->has_callback || next_check.Get()(request) != UCS_INPROGRESS)) {
    Settle(request, *op);
  }
  if (auto* next = next_release.Get()) next(request);
}

}  // namespace uctrace::agent::ucp
