// Learning when a UCT operation completes.
//
// UCP finds its request from the address of its uct_completion_t, shares one between fragments and
// compares its function, so that struct is never changed. The transport gets a proxy instead, which
// does to it exactly what the transport would have done.
#pragma once

#include <uct/api/uct.h>

#include "agent/core/thread.h"

namespace uctrace::agent::uct {

struct CompletionProxy {
  uct_completion_t completion{};  // First, so that the proxy is found from it.
  uct_completion_t* original = nullptr;
  abi::Record record{};  // Its ucx.extra is 0 while the proxy is spare.
  Pool<CompletionProxy>* pool = nullptr;
  CompletionProxy* next_spare = nullptr;
};

// Numbers the record, so that its completion can name it. Null if there is no room.
CompletionProxy* TryMakeProxy(Thread& thread, uct_completion_t& original, abi::Record& record);

// For an operation that did not start, or was complete at once.
void CancelProxy(Thread& thread, CompletionProxy& proxy, const abi::Record& record);

}  // namespace uctrace::agent::uct
