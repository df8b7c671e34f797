#include "agent/mpi/polls.h"

#include <tuple>

#include "agent/mpi/errors.h"

namespace uctrace::agent::mpi {
namespace {

using enum Parameter;

constexpr Word kNowhere = ~Word{0};

void NoteRequests(KnownPoll& known, const Invocation& invocation, bool active) {
  const size_t number = GivenCount(invocation);
  known.count = static_cast<int32_t>(number);
  if (!invocation.Has(count)) {
    known.request = known.thread->mpi->awaited.requests[0];
    known.waiter = WaiterOf(*known.thread);
    known.handles_at = known.request != nullptr ? invocation[requests] : kNowhere;
    return;
  }
  // Another thread could end a request between two polls, and get its handle for a new one.
  const bool lasting = active && number <= known.handles.size() &&
                       segment.header().thread_level <= ThreadLevel::kFunneled;
  known.handles_at = lasting ? invocation[requests] : kNowhere;
  for (size_t i = 0; lasting && i < number; ++i) {
    known.handles[i] = library.HandleAt(invocation[requests], i);
  }
}

// `arguments` are those of the known poll's current call.
void Recall(const KnownPoll& known, Word* arguments) {
  ThreadState& state = *known.thread->mpi;
  const auto op = static_cast<Op>(known.call.op);
  if (InfoOf(op).kind != OpKind::kWait || state.awaited.count != 0) return;
  Request** claims = state.awaited_scratch.TryGet(known.count);
  if (claims == nullptr) return;
  if (op == Op::MPI_Test) claims[0] = known.request;
  for (int32_t i = 0; op != Op::MPI_Test && i < known.count; ++i) {
    Request* request = FindRequest(known.handles[i]);
    claims[i] = request != nullptr && request->active() && !request->claimed ? request : nullptr;
    if (claims[i] != nullptr) request->claimed = true;
  }
  static constexpr Positions kTestall = PositionsOf(Op::MPI_Testall);
  state.awaited = {claims, static_cast<size_t>(known.count),
                   op == Op::MPI_Testall
                       ? StatusesInOrder({op, kTestall, nullptr, nullptr, nullptr, arguments})
                       : 0};
}

}  // namespace

void LeaveKnown(Call& call, const Invocation& invocation, bool active) {
  abi::Record* entry = call.LeaveFruitless();
  if (entry == nullptr) return;
  Thread& thread = call.thread();
  KnownPoll& known = thread.known_polls[entry - thread.row->polls];
  if (known.return_address == nullptr) known.successor = &known;
  known.return_address = invocation.return_address;
  known.next = invocation.next;
  known.thread = &thread;
  known.row = thread.row;
  known.site = &call.site();
  known.totals = call.site().row;
  known.entry = entry;
  known.sequence = thread.row->sequence;
  known.call = call.record();
  if (invocation.Has(source)) {
    known.comm = invocation[comm];
    known.source = invocation.Int(source);
    known.tag = invocation.Int(tag);
  } else {
    NoteRequests(known, invocation, active);
  }
  last_poll = &known;
}

void RecallAwaited(Thread& thread) {
  const KnownPoll& known = *last_poll;
  if (&known != &no_poll && thread.row->sequence == (known.sequence | abi::kThreadInside)) {
    Recall(known, PointerOf<Word>(thread.frame));
  }
}

int FinishRepeatedPoll(const KnownPoll& known, const Invocation& invocation, int result) {
  Thread& thread = *known.thread;
  // Else an error handler has made calls of its own, which settled this one.
  if (thread.frame == reinterpret_cast<uintptr_t>(invocation.arguments)) {
    Recall(known, invocation.arguments);
    Call call(thread, *known.site);
    if (invocation.Has(source)) {
      // Another thread may have given the communicator's handle a new meaning during the run.
      Address(*thread.mpi, call.site().route,
              {invocation[comm], 0, invocation.Int(source), invocation.Int(tag)}, 0, call.record());
    }
    std::ignore = call.ReturnFromPoll();
    const Word given = invocation[invocation.Has(status) ? status : statuses];
    const Word status_at = given == library.status_ignore ? 0 : given;
    if (invocation.Has(source)) {
      FinishProbe(call, invocation, status_at, result);
    } else {
      FinishWait(call, invocation, thread.mpi->awaited, status_at, result);
    }
  }
  Unclaim(thread.mpi->awaited);
  if (result != 0) NoteErrorReturn(thread, invocation.op, invocation.arguments, result);
  return result;
}

}  // namespace uctrace::agent::mpi
