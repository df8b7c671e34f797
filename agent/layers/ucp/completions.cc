#include "agent/layers/ucp/completions.h"

#include "agent/layers/ucp/pending.h"
#include "agent/runtime/symbols.h"

namespace uctrace::agent::ucp {
namespace {

[[gnu::always_inline]] inline Outcome OutcomeOf(ucs_status_t status,
                                                const ucp_tag_recv_info_t* info) {
  // UCP fills the info of a truncated receive too, but not that of a cancelled one.
  if (info == nullptr || (status != UCS_OK && status != UCS_ERR_MESSAGE_TRUNCATED)) return {status};
  return {status, 0, true, info->length, info->sender_tag};
}

constinit Next<ucs_status_t(void*)> next_check("ucp_request_check_status");
constinit Next<ucs_status_t(void*, ucp_tag_recv_info_t*)> next_test("ucp_request_test");
constinit Next<ucs_status_t(void*, ucp_tag_recv_info_t*)> next_tag_test(
    "ucp_tag_recv_request_test");
constinit Next<int(void*)> next_is_completed("ucp_request_is_completed");
constinit Next<void(void*)> next_free("ucp_request_free");
constinit Next<void(void*)> next_release("ucp_request_release");

// For a request that the program has seen end, or is about to give up. `info` is UCP's answer to
// the program, if it has asked for one.
[[gnu::noinline]] void AskOutcome(void* request, PendingOp& op, const ucs_status_t* known,
                                  const ucp_tag_recv_info_t* info) {
  const auto made_by = static_cast<Op>(abi::OpOf(op.record));
  const bool tagged =
      InfoOf(made_by).kind == OpKind::kReceive && made_by != Op::ucp_am_recv_data_nbx;
  ucp_tag_recv_info_t own{};
  ucs_status_t status = known != nullptr ? *known : UCS_INPROGRESS;
  if (tagged && info == nullptr) {
    status = next_tag_test.Get()(request, &own);
    info = &own;
  } else if (known == nullptr) {
    status = next_check.Get()(request);
  }
  Complete(LowerThread(), op,
           status == UCS_INPROGRESS ? Outcome{status, kFlagReleased}
                                    : OutcomeOf(status, tagged ? info : nullptr));
}

[[gnu::always_inline]] inline void EndIfTracked(void* request, const ucs_status_t* known = nullptr,
                                                const ucp_tag_recv_info_t* info = nullptr) {
  if (PendingOp* op = TakePending(current_thread, request)) AskOutcome(request, *op, known, info);
}

[[gnu::noinline]] ucs_status_t EndWith(ucs_status_t status, void* request,
                                       const ucp_tag_recv_info_t* info = nullptr) {
  EndIfTracked(request, &status, info);
  return status;
}

[[gnu::always_inline]] inline bool IsUntracked(const void* request) {
  return pending_by_request.IsSurelyAbsent(reinterpret_cast<uintptr_t>(request));
}

[[gnu::noinline]] void EndAndFree(void* request);
constinit auto* free_untracked = EndAndFree;

void EndAndFree(void* request) {
  EndIfTracked(request);
  auto* next = next_free.Get();
  if (next == nullptr) return;
  if (free_untracked != next) recorder::Store(free_untracked, next);
  next(request);
}

template <typename... Info>
[[gnu::always_inline]] inline ucs_status_t Check(Next<ucs_status_t(void*, Info...)>& next,
                                                 void* request, Info... info) {
  auto* check = next.Get();
  if (check == nullptr) return UCS_ERR_UNSUPPORTED;
  const ucs_status_t status = check(request, info...);
  return status == UCS_INPROGRESS || IsUntracked(request) ? status
                                                          : EndWith(status, request, info...);
}

template <Results kResults>
[[gnu::always_inline]] inline Outcome OutcomeOf(uintptr_t status, uintptr_t third) {
  const auto result = static_cast<ucs_status_t>(static_cast<int8_t>(status));
  if (kResults == Results::kTagInfo)
    return OutcomeOf(result, reinterpret_cast<ucp_tag_recv_info_t*>(third));
  return {result, 0, false, kResults == Results::kLength ? third : kUnknownBytes};
}

template <Results kResults>
[[gnu::noinline]] void OnAnyCompletion(uintptr_t request, uintptr_t status, uintptr_t third,
                                       uintptr_t fourth, AnyCallback callback) {
  const Outcome outcome = OutcomeOf<kResults>(status, third);
  void* const handle = reinterpret_cast<void*>(request);
  Thread* thread = LowerThread();
  PendingOp* op = TakePending(thread, handle);
  if (op != nullptr) Complete(thread, *op, outcome);
  // Its call has yet to return the request.
  const bool is_early =
      op == nullptr && (IsSoleThread(thread) || !LeaveOutcome(thread, handle, outcome));
  if (thread == nullptr) return callback(request, status, third, fourth);
  {
    const ScopedNoOrigin scope(*thread);  // What the callback does is its own affair.
    callback(request, status, third, fourth);
  }
  // Only now, since the callback may make calls of its own.
  if (is_early)
    StateOf(*thread).early = {handle, thread->scope.ucp, outcome.status, outcome.bytes,
                              outcome.tag};
}

// For a success. `op` is a spare by now, and has yet to be used again.
template <Results kResults>
[[gnu::always_inline]] inline void Finish(uintptr_t request, const PendingOp& op, uintptr_t third,
                                          uintptr_t fourth, AnyCallback callback, Thread& thread,
                                          Stamp stamp) {
  WriteOutcome(thread, op, kResults != Results::kNothing, OutcomeOf<kResults>(UCS_OK, third),
               stamp);
  const ScopedNoOrigin scope(thread);
  callback(request, UCS_OK, third, fourth);
}

template <Results kResults>
[[gnu::noinline]] void FinishAtNewTime(uintptr_t request, const PendingOp& op, uintptr_t third,
                                       uintptr_t fourth, AnyCallback callback, Thread& thread) {
  Finish<kResults>(request, op, third, fourth, callback, thread, thread.MakeStamp());
}

}  // namespace

// The sole thread records a success without a call.
template <Results kResults>
void OnCompletion(uintptr_t request, uintptr_t status, uintptr_t third, uintptr_t fourth,
                  AnyCallback callback) {
  Thread* thread = current_thread;
  if (!IsSoleThread(thread) || !VeryLikely(static_cast<int8_t>(status) == UCS_OK))
    return OnAnyCompletion<kResults>(request, status, third, fourth, callback);
  PendingOp*& chain = pending_by_request.ChainOf(request);
  PendingOp* op = chain;
  if (!VeryLikely(op != nullptr) || !VeryLikely(op->request == request) ||
      !VeryLikely(op->slab == nullptr) ||
      (kResults == Results::kTagInfo && !VeryLikely(third != 0))) {
    return OnAnyCompletion<kResults>(request, UCS_OK, third, fourth, callback);
  }
  chain = op->next;
  StateOf(*thread).pending_ops.Push(*op);
  if (kResults == Results::kNothing) ShowProgress(*op, SendProgress::kDone);
  if (!Likely(thread->CanReuseTime()))
    return FinishAtNewTime<kResults>(request, *op, third, fourth, callback, *thread);
  Finish<kResults>(request, *op, third, fourth, callback, *thread, thread->ReusedTime());
}

template void OnCompletion<Results::kNothing>(uintptr_t, uintptr_t, uintptr_t, uintptr_t,
                                              AnyCallback);
template void OnCompletion<Results::kTagInfo>(uintptr_t, uintptr_t, uintptr_t, uintptr_t,
                                              AnyCallback);
template void OnCompletion<Results::kLength>(uintptr_t, uintptr_t, uintptr_t, uintptr_t,
                                             AnyCallback);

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
  if (completed != 0) EndIfTracked(request);
  return completed;
}

UCTRACE_EXPORT void ucp_request_free(void* request) {
  if (IsUntracked(request)) return free_untracked(request);
  EndAndFree(request);
}

// Unlike ucp_request_free, this leaves the callback in force.
UCTRACE_EXPORT void ucp_request_release(void* request) {
  const auto key = reinterpret_cast<uintptr_t>(request);
  const bool will_call = pending_by_request.WithChain(current_thread, key, [key](PendingOp* chain) {
    const PendingOp* op = FindIn(chain, key);
    return op != nullptr && op->has_callback;
  });
  if (!will_call || next_check.Get()(request) != UCS_INPROGRESS) EndIfTracked(request);
  if (auto* next = next_release.Get()) next(request);
}

}  // namespace uctrace::agent::ucp
