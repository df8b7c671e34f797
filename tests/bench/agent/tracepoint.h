// An LTTng-UST tracepoint with the fields of an MPI record. LTTng includes this file several times.
#undef LTTNG_UST_TRACEPOINT_PROVIDER
#define LTTNG_UST_TRACEPOINT_PROVIDER peer
#undef LTTNG_UST_TRACEPOINT_INCLUDE
#define LTTNG_UST_TRACEPOINT_INCLUDE "tests/bench/agent/tracepoint.h"

#if !defined(UCTRACE_TRACEPOINT_H) || defined(LTTNG_UST_TRACEPOINT_HEADER_MULTI_READ)
#define UCTRACE_TRACEPOINT_H

#include <lttng/tracepoint.h>
#include <stdint.h>

// clang-format off
LTTNG_UST_TRACEPOINT_EVENT(peer, call,
  LTTNG_UST_TP_ARGS(uint32_t, call, uint64_t, bytes),
  LTTNG_UST_TP_FIELDS(
    lttng_ust_field_integer(uint32_t, site, 1)
    lttng_ust_field_integer(uint32_t, call, call)
    lttng_ust_field_integer(uint64_t, bytes, bytes)
    lttng_ust_field_integer(int32_t, peer, 3)
    lttng_ust_field_integer(int32_t, tag, 7)))
// clang-format on

#endif

#include <lttng/tracepoint-event.h>
