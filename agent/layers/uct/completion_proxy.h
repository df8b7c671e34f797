// Learning when a UCT operation completes.
//
// UCP finds its request from the address of its uct_completion_t, shares one between fragments and
// compares its function, so that struct is never changed. The transport gets a proxy instead, which
// does to it exactly what the transport would have done.
#pragma once

#include <uct/api/uct.h>

#include "agent/layers/ucp/thread_state.h"
#include "agent/record/thread.h"

namespace uctrace::agent::uct {

// It is never freed.
struct CompletionProxy {
  uct_completion_t completion{};  // First, so that the proxy is found from it.
  uct_completion_t* original = nullptr;
  abi::RingRecord record{};
  abi::TrafficRow* traffic = nullptr;  // Which counts a failure.
  const abi::UctEndpointRow* endpoint = nullptr;
  uint16_t number = 0;
  uint32_t loans = 0;       // It rises when the proxy comes back.
  uint64_t rendezvous = 0;  // If it serves one that can be cancelled, that one's key.
  Pool<CompletionProxy>* pool = nullptr;
  CompletionProxy* next = nullptr;
  void* slab = nullptr;

  uint64_t key() const { return rendezvous; }
};

struct LentProxy {
  uct_completion_t* completion = nullptr;  // Null if there is none to lend.
  uint32_t loan = 0;
  uint16_t number = 0;  // For the operation's record, so that its completion can name it.
};

LentProxy TryLendProxy(Thread& thread, uct_completion_t& original, abi::RingRecord record,
                       abi::TrafficRow& traffic, const abi::UctEndpointRow& endpoint);

// For an operation that did not start, or was complete at once.
void CancelProxy(Thread& thread, LentProxy lent);

// A transport never completes an offloaded rendezvous that was cancelled by its `handle`.
void NoteRendezvous(uct_completion_t* completion, uct_ep_h ep, void* handle);
void NoteRendezvousCancelled(uct_ep_h ep, void* handle);

}  // namespace uctrace::agent::uct
