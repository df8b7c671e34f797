#include "agent/runtime/symbols.h"

// AddressSanitizer refuses to start unless its library is the first to be loaded, lest another take
// over its functions. The agent has only pthread_create of those, and forwards it.
// NOLINTNEXTLINE(clang-diagnostic-reserved-identifier)
UCTRACE_EXPORT const char* __asan_default_options() { return "verify_asan_link_order=0"; }
