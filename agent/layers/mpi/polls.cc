#include "agent/layers/mpi/polls.h"

#include <tuple>

#include "agent/layers/mpi/errors.h"
#include "agent/layers/mpi/point_to_point.h"

namespace uctrace::agent::mpi {
namespace {

using enum Parameter;

// `arguments` are those of the known poll's current call.
void Recall(const KnownPoll& known, Word* arguments) {
  const auto op = static_cast<Op>(abi::OpOf(known.call));
  if (InfoOf(op).kind != OpKind::kWait) return;
  NoteAwaited(*known.thread, reinterpret_cast<Word>(known.handles), known.count);
  Awaited& awaited = StateOf(*known.thread).awaited;
  awaited.serial = known.serial;
  if (op != Op::MPI_Testall) return;
  constexpr int kAt = PositionsOf(Op::MPI_Testall)[static_cast<size_t>(statuses)];
  awaited.statuses = arguments[kAt] == library.status_ignore ? 0 : arguments[kAt];
}

bool TryKeepRequests(KnownPoll& known, Thread& thread) {
  const Awaited& awaited = StateOf(thread).awaited;
  known.handles = known.handle_room.TryGet(awaited.count());
  if (awaited.count() == 0 || known.handles == nullptr) return false;
  std::memcpy(known.handles, PointerOf<void>(awaited.handles),
              awaited.count() * library.handle_size);
  known.count = static_cast<int32_t>(awaited.count());
  known.serial = awaited.serial;
  known.idle = !AwaitsAny(thread);
  return true;
}

}  // namespace

void LeaveKnown(PackedCall call, const Invocation& invocation) {
  if (!call.IsOpen()) return;
  Thread& thread = call.thread();
  const bool probes = invocation.Has(source);
  if (!probes) MarkAwaited(thread);
  abi::Record* entry = call.LeaveFruitless();
  KnownPoll& known = StateOf(thread).known_polls[entry - thread.row->polls];
  if (known.return_address == nullptr) known.successor = &known;
  known.return_address =
      probes || TryKeepRequests(known, thread) ? invocation.return_address : nullptr;
  known.next = invocation.next;
  known.thread = &thread;
  known.row = thread.row;
  known.totals = &call.totals();
  known.entry = entry;
  known.sequence = thread.row->sequence;
  known.call = call.record();
  if (probes) {
    known.comm = invocation[comm];
    known.source = invocation.Int(source);
    known.tag = invocation.Int(tag);
  }
  last_poll = known.return_address != nullptr ? &known : &no_poll;
}

void RecallAwaited(Thread& thread) {
  const KnownPoll& known = *last_poll;
  if (&known != &no_poll && thread.row->sequence == (known.sequence | abi::kThreadInside)) {
    Recall(known, PointerOf<Word>(thread.frame));
  }
}

int FinishRepeatedPoll(const KnownPoll& known, const Invocation& invocation, int result) {
  Thread& thread = *known.thread;
  // Else an error handler has made calls of its own, which closed this one.
  if (thread.frame == reinterpret_cast<uintptr_t>(invocation.arguments)) {
    Recall(known, invocation.arguments);
    PackedCall call(thread, *known.totals, invocation.arguments);
    const Word given = invocation[invocation.Has(status) ? status : statuses];
    const Word status_at = given == library.status_ignore ? 0 : given;
    if (invocation.Has(source)) {
      // Another thread may have given the communicator's handle a new meaning during the run.
      const MessageDescriptor& probe = DescriptorOf(thread, invocation, 0, invocation.Int(source));
      abi::SetPartner(call.record(), probe.partner);
      std::ignore = call.ReturnFromPoll();
      FinishProbe(call, invocation, probe, status_at, result);
    } else {
      std::ignore = call.ReturnFromPoll();
      FinishWait(call, invocation, StateOf(thread).awaited.count(), status_at, result);
    }
  }
  if (result != 0) NoteErrorReturn(thread, invocation.op, invocation.arguments, result);
  return result;
}

}  // namespace uctrace::agent::mpi
