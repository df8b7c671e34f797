#include "agent/layers/uct/completion_proxy.h"

#include <atomic>

#include "agent/layers/ucp/ucx_library.h"
#include "agent/record/handle_table.h"
#include "recorder/digest.h"

namespace uctrace::agent::uct {
namespace {

// A transport never completes what was in flight on an endpoint that is destroyed.
constexpr uint32_t kMostProxies = UINT16_MAX;

std::atomic<uint32_t> proxies_made{0};
constinit HandleTable<CompletionProxy> by_rendezvous;

uint64_t KeyOfRendezvous(uct_ep_h ep, void* handle) {
  return recorder::Mix(reinterpret_cast<uintptr_t>(ep), reinterpret_cast<uintptr_t>(handle) << 48) |
         1;
}

void GiveBack(Thread* thread, CompletionProxy& proxy) {
  ++proxy.loans;
  if (thread == nullptr) return Pool<CompletionProxy>::GiveBackForeign(proxy);
  Pool<CompletionProxy>::GiveBack(proxy, ucp::StateOf(*thread).proxies);
}

void WriteEnd(Thread& thread, const abi::RingRecord& begun, ucs_status_t status, uint16_t flags) {
  ucp::WriteCompletion(thread, begun, thread.MakeStamp(), (begun.flags & ~kFlagTimeReused) | flags,
                       [=](abi::RingRecord& end) { abi::AddUcxStatus(end, status); });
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
  abi::RingRecord record = proxy.record;
  // What is in flight is cancelled when its endpoint fails, but also when it is closed.
  if (status != UCS_OK && (status != UCS_ERR_CANCELED || proxy.endpoint->error != 0))
    recorder::Add(proxy.traffic->errors, 1);
  Thread* thread = LowerThread();
  if (proxy.rendezvous != 0) by_rendezvous.Take(thread, proxy.rendezvous);
  GiveBack(thread, proxy);
  if (thread == nullptr) return Invoke(original, status);
  thread->reusable_time = 0;
  WriteEnd(*thread, record, status, 0);
  // What UCP sends in answer, such as a rendezvous's acknowledgement, belongs to the same message.
  if ((record.flags & kFlagOriginUnknown) == 0) record.flags = kFlagLater;
  const ScopedOrigin scope(*thread, record);
  Invoke(original, status);
}

}  // namespace

LentProxy TryLendProxy(Thread& thread, uct_completion_t& original, abi::RingRecord record,
                       abi::TrafficRow& traffic, const abi::UctEndpointRow& endpoint) {
  if (IsUcxNewerThanChecked()) return {};
  CompletionProxy* proxy = ucp::StateOf(thread).proxies.TryTake();
  if (proxy == nullptr && proxies_made < kMostProxies &&
      (proxy = TryNew<CompletionProxy>()) != nullptr) {
    proxy->number = static_cast<uint16_t>(++proxies_made);
    proxy->pool = &ucp::StateOf(thread).proxies;
  }
  if (proxy == nullptr) {
    segment.CountDrop(Drop::kCompletions);
    return {};
  }
  proxy->completion = {OnComplete, 1, UCS_OK};
  proxy->original = &original;
  proxy->record = record;
  proxy->traffic = &traffic;
  proxy->endpoint = &endpoint;
  abi::AddUcxExtra(proxy->record, proxy->number);
  proxy->rendezvous = 0;
  return {&proxy->completion, proxy->loans, proxy->number};
}

void CancelProxy(Thread& thread, LentProxy lent) {
  // A failing transport may have completed it all the same, and it may be in use again.
  auto& proxy = *reinterpret_cast<CompletionProxy*>(lent.completion);
  if (proxy.loans == lent.loan) GiveBack(&thread, proxy);
}

void NoteRendezvous(uct_completion_t* completion, uct_ep_h ep, void* handle) {
  if (completion == nullptr || completion->func != OnComplete || UCS_PTR_IS_ERR(handle)) return;
  auto& proxy = *reinterpret_cast<CompletionProxy*>(completion);
  proxy.rendezvous = KeyOfRendezvous(ep, handle);
  if (CompletionProxy* stale = by_rendezvous.Put(current_thread, proxy)) stale->rendezvous = 0;
}

void NoteRendezvousCancelled(uct_ep_h ep, void* handle) {
  Thread* thread = LowerThread();
  CompletionProxy* proxy = by_rendezvous.Take(thread, KeyOfRendezvous(ep, handle));
  if (proxy == nullptr) return;
  if (thread != nullptr) WriteEnd(*thread, proxy->record, UCS_OK, kFlagCancelled);
  GiveBack(thread, *proxy);
}

}  // namespace uctrace::agent::uct
