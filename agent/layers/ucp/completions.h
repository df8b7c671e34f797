// Hearing of UCP's completions: through the program's callbacks, or when it checks a request.
#pragma once

#include <ucp/api/ucp.h>

#include <cstdint>

#include "agent/layers/ucp/stand_ins.h"

namespace uctrace::agent::ucp {

// What a callback gets after the request and the status.
enum class Results : uint8_t { kNothing, kTagInfo, kLength };

// Records the completion, then calls the program's callback.
template <Results kResults>
void OnCompletion(uintptr_t request, uintptr_t status, uintptr_t third, uintptr_t fourth,
                  AnyCallback callback);

template <Results kResults>
using CompletionStandIns = StandIns<OnCompletion<kResults>>;

// The received message's size and tag, from a request in the caller's memory that is complete.
bool TryReadReceive(void* request, ucp_tag_recv_info_t& info);

}  // namespace uctrace::agent::ucp
