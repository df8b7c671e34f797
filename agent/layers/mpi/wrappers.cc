// The exported MPI_* and PMPI_* functions. Fortran bindings and other tools call either name, so
// both are wrapped; each forwards to the next definition of its own name, and the outermost
// records.
#include <array>
#include <utility>

#include "agent/layers/mpi/callers.h"
#include "agent/layers/mpi/collectives.h"
#include "agent/layers/mpi/errors.h"
#include "agent/layers/mpi/handlers.h"
#include "agent/layers/mpi/point_to_point.h"
#include "agent/layers/mpi/polls.h"
#include "agent/layers/mpi/starts.h"
#include "agent/runtime/symbols.h"

namespace uctrace::agent::mpi {
namespace {

constexpr int kNoLibrary = 16;  // MPI_ERR_OTHER or MPI_ERR_INTERN.

template <Op kOp>
constexpr Positions kPositions = PositionsOf(kOp);

template <size_t>
using WordAt = Word;

template <size_t... kIndex>
int ForwardWords(void* next, [[maybe_unused]] const Word* arguments) {
  return reinterpret_cast<int (*)(WordAt<kIndex>...)>(next)(arguments[kIndex]...);
}

template <size_t kCount>
constexpr auto kForward = []<size_t... kIndex>(std::index_sequence<kIndex...>) {
  return &ForwardWords<kIndex...>;
}
(std::make_index_sequence<kCount>());

constexpr bool MattersUnrecorded(Op op) {
  return op == Op::MPI_Abort ||
         std::string_view(InfoOf(op).parameters).find("freed_") != std::string_view::npos;
}

// The one copy of a handler that serves the rarer calls, and looks up their arguments as it goes.
template <Handler* kHandler>
[[gnu::noinline]] int Shared(Thread& thread, const Invocation& invocation) {
  return kHandler(thread, invocation);
}

// Each wrapper of a frequent call has its own copy, in which those look-ups fold away.
template <Op kOp, Handler* kHandler>
consteval Handler* HandlerOf() {
  constexpr const Positions& kHas = kPositions<kOp>;
  constexpr auto has = [](Parameter name) { return kHas[static_cast<size_t>(name)] >= 0; };
  constexpr bool kRare =
      InfoOf(kOp).large || InfoOf(kOp).Has(kTraitPersistent) || InfoOf(kOp).Has(kTraitNeighbour) ||
      (InfoOf(kOp).kind == OpKind::kCollective && !has(Parameter::sendbuf) &&
       !has(Parameter::root) && kOp != Op::MPI_Barrier && kOp != Op::MPI_Ibarrier);
  return kRare ? Shared<kHandler> : kHandler;
}

template <Op kOp, Handler* kHandler, size_t kCount>
[[gnu::always_inline]] inline int Record(Next<void>& definition, const void* return_address,
                                         Word* arguments) {
  // From here on the arguments are read from memory, where they have to be anyway.
  asm volatile("" : : "r"(arguments) : "memory");
  Thread* thread = current_thread;
  if (!VeryLikely(thread != nullptr && thread->plain && thread->frame == 0 &&
                  definition.IsFound())) {
    if (definition.Get() == nullptr) return kNoLibrary;
    const Caller caller = Admit(kOp, return_address, arguments);
    if (caller.thread == nullptr) {
      const Invocation unrecorded{kOp,         kPositions<kOp>, kForward<kCount>,
                                  &definition, return_address,  arguments};
      if constexpr (MattersUnrecorded(kOp)) NoteUnrecorded(unrecorded);
      return unrecorded.Forward();
    }
    thread = caller.thread;
    return_address = caller.return_address;
  }
  const Invocation invocation{kOp,         kPositions<kOp>, kForward<kCount>,
                              &definition, return_address,  arguments};
  ScopedUnwindGuard guard;
  constexpr Handler* kChosen = HandlerOf<kOp, kHandler>();
  const int result = kChosen(*thread, invocation);
  guard.Dismiss();
  return Likely(result == 0) ? 0 : NoteErrorReturn(*thread, kOp, arguments, result);
}

template <Op kOp, Handler* kHandler, size_t kCount>
[[gnu::noinline]] int RecordApart(Next<void>& definition, const void* return_address,
                                  Word* arguments) {
  return Record<kOp, kHandler, kCount>(definition, return_address, arguments);
}

template <Op kOp, size_t kCount>
[[gnu::noinline]] int FinishPoll(const KnownPoll& known, Word* arguments, int result) {
  return FinishRepeatedPoll(
      known, {kOp, kPositions<kOp>, kForward<kCount>, nullptr, known.return_address, arguments},
      result);
}

// For a poll that is not the expected one, or is of other requests.
template <Op kOp, Handler* kHandler, size_t kCount>
[[gnu::noinline]] int PollApart(Next<void>& definition, const void* return_address,
                                Word* arguments) {
  if (IsInFortranCall(arguments)) return_address = fortran_call.return_address;
  const Invocation invocation{kOp,         kPositions<kOp>, kForward<kCount>,
                              &definition, return_address,  arguments};
  KnownPoll* known = FindKnown(invocation);
  if (known != nullptr &&
      (HasSameRequests(*known, invocation) ||
       (InfoOf(kOp).kind == OpKind::kWait && TryTurnToRequest(*known, invocation))) &&
      TryBegin(*known)) {
    return RepeatPoll(*known, invocation, FinishPoll<kOp, kCount>);
  }
  return RecordApart<kOp, kHandler, kCount>(definition, return_address, arguments);
}

template <Op kOp, Handler* kHandler, size_t kCount>
[[gnu::always_inline]] inline int Poll(Next<void>& definition, Word* arguments) {
  const Invocation invocation{
      kOp, kPositions<kOp>, kForward<kCount>, &definition, __builtin_return_address(0), arguments};
  KnownPoll& expected = *last_poll->successor;
  if (IsFrom(expected, invocation) && HasSameRequests(expected, invocation) && TryBegin(expected)) {
    return RepeatPoll(expected, invocation, FinishPoll<kOp, kCount>);
  }
  return PollApart<kOp, kHandler, kCount>(definition, invocation.return_address, arguments);
}

template <Op kOp, Handler* kHandler, typename... Words>
[[gnu::always_inline]] inline int Dispatch(Next<void>& definition, Words... words) {
  if constexpr (IsRepeatable(kOp)) {
    Word arguments[] = {words...};
    return Poll<kOp, kHandler, sizeof...(words)>(definition, arguments);
  } else {
    Word arguments[sizeof...(words) + 1] = {words...};
    return Record<kOp, kHandler, sizeof...(words)>(definition, __builtin_return_address(0),
                                                   arguments);
  }
}

}  // namespace

// UCTRACE_WORDS(a, b) is `Word a, Word b`, for up to 16 names.
#define UCTRACE_PARENTHESES ()
#define UCTRACE_RESCAN(...) \
  UCTRACE_RESCAN4(UCTRACE_RESCAN4(UCTRACE_RESCAN4(UCTRACE_RESCAN4(__VA_ARGS__))))
#define UCTRACE_RESCAN4(...) UCTRACE_SAME(UCTRACE_SAME(UCTRACE_SAME(UCTRACE_SAME(__VA_ARGS__))))
#define UCTRACE_SAME(...) __VA_ARGS__
#define UCTRACE_WORDS(...) __VA_OPT__(UCTRACE_RESCAN(UCTRACE_WORD(__VA_ARGS__)))
#define UCTRACE_WORD(first, ...) \
  Word first __VA_OPT__(, UCTRACE_WORD_AGAIN UCTRACE_PARENTHESES(__VA_ARGS__))
#define UCTRACE_WORD_AGAIN() UCTRACE_WORD

#define UCTRACE_WRAPPER(symbol, op, handler, ...)                        \
  UCTRACE_EXPORT int symbol(UCTRACE_WORDS(__VA_ARGS__)) {                \
    static constinit Next<void> definition(#symbol);                     \
    return Dispatch<op, handler>(definition __VA_OPT__(, ) __VA_ARGS__); \
  }

#define MPI_CALL(name, handler, kind, traits, ...)                  \
  UCTRACE_WRAPPER(MPI_##name, Op::MPI_##name, handler, __VA_ARGS__) \
  UCTRACE_WRAPPER(PMPI_##name, Op::MPI_##name, handler, __VA_ARGS__)
#include "agent/layers/mpi/calls.def"

}  // namespace uctrace::agent::mpi
