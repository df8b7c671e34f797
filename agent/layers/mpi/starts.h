// Starting persistent requests.
#pragma once

#include "agent/layers/mpi/waits.h"

namespace uctrace::agent::mpi {

// After the call has returned: counts and records the start of each awaited request. `given` is the
// program's array, in which Open MPI may have given one another handle.
void ActivateAwaited(Thread& thread, Word given);

[[gnu::always_inline]] inline int Start(Thread& thread, const Invocation& invocation) {
  const size_t number = CountOf(invocation);
  const Site site = thread.SiteFor(invocation.op, invocation.return_address);
  PackedCall call = CallAt(*site.row, thread, invocation);
  call.BeginPlain(invocation.op, site.id, number);
  NoteAwaited(thread, invocation[Parameter::requests], number);
  recorder::Store(thread.row->send_state, 0);
  Request* only = number == 1
                      ? FindRequest(thread, library.HandleAt(invocation[Parameter::requests]))
                      : nullptr;
  if (only != nullptr && only->row.ending == kEndsSimply && only->has_row() && !only->active()) {
    thread.send_state = &only->row.send_state;
    recorder::Store(*thread.send_state, 0);
  }
  call.Enter();
  const int result = invocation.Forward();
  if (call.Return()) {
    if (result == 0) ActivateAwaited(thread, invocation[Parameter::requests]);
    call.Leave([result](abi::RingRecord & record) __attribute__((always_inline)) {
      abi::AddMpiStatus(record, result);
      return 0;
    });
  }
  thread.send_state = &thread.row->send_state;
  return result;
}

}  // namespace uctrace::agent::mpi
