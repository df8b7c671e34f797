// Call sites that also hold the callers above them. Each distinct list is stored once.
#pragma once

#include <cstdint>

#include "agent/record/thread.h"

namespace uctrace::agent {

// For a site that is not found by its address. No code lies at an address with the top bit set.
constexpr uintptr_t SiteKeyOf(uint64_t digest) { return digest | uint64_t{1} << 63; }

// Unwinds up to `depth` callers above the frame that `return_address` lies in. Returns the site's
// key, or 0 if there is no room.
uintptr_t SiteWithCallers(Thread& thread, Op op, const void* return_address, uint32_t depth);

// The id of a site without an op that holds the stack from `return_address` on, or 0.
uint32_t SiteOfStack(Thread& thread, const void* return_address);

bool IsInSignalHandler();

}  // namespace uctrace::agent
