#include "agent/uct/completion_proxy.h"

#include <atomic>

namespace uctrace::agent::uct {
namespace {

// A transport never completes what was in flight on an endpoint that is destroyed.
constexpr uint32_t kMostProxies = 1 << 16;
std::atomic<uint32_t> allocated{0};

void GiveBack(Thread* thread, CompletionProxy& proxy) {
  proxy.record.ucx.extra = 0;
  Pool<CompletionProxy>::GiveBack(proxy, thread == nullptr ? nullptr : &thread->proxies);
}

// As uct_invoke_completion, which UCX does not export.
void Invoke(uct_completion_t& completion, ucs_status_t status) {
  uct_completion_update_status(&completion, status);
  if (--completion.count == 0) completion.func(&completion);
}

void OnComplete(uct_completion_t* self) {
  auto& proxy = *reinterpret_cast<CompletionProxy*>(self);
  uct_completion_t& original = *proxy.original;
  const ucs_status_t status = self->status;
  const abi::Record record = proxy.record;
  Thread* thread = UcxThread();
  GiveBack(thread, proxy);
  if (thread == nullptr) return Invoke(original, status);
  AppendCompletion(*thread, record, status, [](abi::Record& /*end*/) {});
  // What UCP sends in answer, such as a rendezvous's acknowledgement, belongs to the same message.
  const ScopedUcpScope scope(
      *thread, {{record.site, record.call, record.ucx.ucp, record.ucx.ucp_op, kFlagLater}});
  thread->reusable_time = 0;
  Invoke(original, status);
}

}  // namespace

CompletionProxy* TryMakeProxy(Thread& thread, uct_completion_t& original, abi::Record& record) {
  CompletionProxy* proxy = thread.proxies.TryTake();
  if (proxy == nullptr && allocated < kMostProxies) {
    ++allocated;
    proxy = TryNew<CompletionProxy>();
  }
  if (proxy == nullptr) {
    segment.CountDrop(Drop::kCompletions);
    return nullptr;
  }
  constexpr uint64_t kCountMask = (uint64_t{1} << 40) - 1;
  record.ucx.extra = uint64_t{thread.slot} << 40 | (++thread.proxies_made & kCountMask);
  *proxy = {{OnComplete, 1, UCS_OK}, &original, record, &thread.proxies};
  return proxy;
}

void CancelProxy(Thread& thread, CompletionProxy& proxy, const abi::Record& record) {
  // A failing transport may have completed it all the same, and it may be in use again.
  if (proxy.record.ucx.extra == record.ucx.extra) GiveBack(&thread, proxy);
}

}  // namespace uctrace::agent::uct
