// Starting persistent requests.
#pragma once

#include "agent/layers/mpi/waits.h"

namespace uctrace::agent::mpi {

// After the call has returned: counts and records the start of each awaited request. `given` is the
// program's array, in which Open MPI may have given one another handle.
void ActivateAwaited(Thread& thread, Word given);

[[gnu::always_inline]] inline int Start(Thread& thread, const Invocation& invocation) {
  const size_t number = CountOf(invocation);
  const SiteDescriptor* known = SiteDescriptorOf(thread, invocation);
  if (!VeryLikely(known != nullptr)) return RecordAgain(thread, invocation.Copy(), Start);
  PackedCall call = CallAt(*known->site, thread, invocation);
  call.BeginPlain(known->head, number);
  NoteAwaited(thread, invocation[Parameter::requests], number);
  recorder::Store(thread.row->send_state, 0);
  call.Enter();
  const int result = invocation.Forward();
  if (call.Return()) {
    if (result == 0) ActivateAwaited(thread, invocation[Parameter::requests]);
    call.Leave([result](abi::RingRecord & record) __attribute__((always_inline)) {
      if (!VeryLikely(result == 0)) abi::AddMpiStatus(record, result);
      return 0;
    });
  }
  return result;
}

}  // namespace uctrace::agent::mpi
