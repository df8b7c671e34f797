// The exported MPI_* and PMPI_* functions. Fortran bindings and other tools call either name, so
// both are wrapped; each forwards to the next definition of its own name, and the outermost
// records.
#include <array>
#include <type_traits>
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

template <Op kOp>
constexpr Positions kPositions = PositionsOf(kOp);

template <size_t>
using WordAt = Word;

template <size_t... kIndex>
inline int ForwardWords(void* next, [[maybe_unused]] const Word* arguments) {
  return reinterpret_cast<int (*)(WordAt<kIndex>...)>(next)(arguments[kIndex]...);
}

template <size_t kCount>
constexpr auto kForward = []<size_t... kIndex>(std::index_sequence<kIndex...>) {
  return &ForwardWords<kIndex...>;
}
(std::make_index_sequence<kCount>());

// With the sanitizers, comparing the addresses of functions is no constant expression.
template <Handler* kFirst, Handler* kSecond>
constexpr bool kIs = std::is_same_v<std::integral_constant<Handler*, kFirst>,
                                    std::integral_constant<Handler*, kSecond>>;

// The wrapper of a frequent call has its own copy of the handler, in which the look-ups of
// arguments fold away. The others share one. Only a handler that looks for a descriptor may be
// usual, since that proves that the wrapper's definition was found.
template <Op kOp, Handler* kHandler>
consteval bool IsFrequent() {
  constexpr OpInfo kInfo = InfoOf(kOp);
  constexpr auto has = [](Parameter name) {
    return kPositions<kOp>[static_cast<size_t>(name)] >= 0;
  };
  if (kInfo.large || kInfo.Has(kTraitPersistent) || kInfo.Has(kTraitNeighbour)) return false;
  if (kIs<kHandler, Collective>) {
    return has(Parameter::sendbuf) || has(Parameter::root) || kOp == Op::MPI_Barrier ||
           kOp == Op::MPI_Ibarrier;
  }
  return kIs<kHandler, Send> || kIs<kHandler, Receive> || kIs<kHandler, SendReceive> ||
         kIs<kHandler, Probe> || kIs<kHandler, Wait> || kIs<kHandler, Start>;
}

template <Op kOp, Handler* kHandler, size_t kCount>
[[gnu::noinline, gnu::cold]] int RecordUnusual(Caller caller, Definition& definition,
                                               Word* arguments) {
  return RecordAdmitted(
      caller.thread,
      {kOp, kPositions<kOp>, kForward<kCount>, &definition, caller.return_address, arguments},
      kHandler);
}

template <Op kOp, Handler* kHandler, size_t kCount>
[[gnu::always_inline]] inline int Record(Definition& definition, const void* return_address,
                                         Word* arguments) {
  // From here on the arguments are read from memory, where they have to be anyway.
  asm volatile("" : : "r"(arguments) : "memory");
  ThreadGate* gate = current_gate;
  if (!VeryLikely(gate->frame == 0)) {
    const Caller caller = Admit(kOp, definition, return_address, arguments);
    if (caller.thread == nullptr || caller.thread->clock != abi::Clock::kCycles)
      return RecordUnusual<kOp, kHandler, kCount>(caller, definition, arguments);
    gate = caller.thread;
    return_address = caller.return_address;
  }
  Thread& thread = static_cast<Thread&>(*gate);
  if (!InfoOf(kOp).Has(kTraitPoll)) ReadCyclesEarly(thread);
  ScopedUnwindGuard guard;
  const int result = kHandler(thread, {kOp, kPositions<kOp>, kForward<kCount>, &definition,
                                       return_address, arguments, /*is_usual=*/true});
  guard.Dismiss();
  return VeryLikely(result == 0) ? 0 : NoteErrorReturn(thread, kOp, arguments, result);
}

template <Op kOp, Handler* kHandler, size_t kCount>
[[gnu::noinline]] int RecordApart(Definition& definition, const void* return_address,
                                  Word* arguments) {
  return Record<kOp, kHandler, kCount>(definition, return_address, arguments);
}

template <Op kOp, size_t kCount>
[[gnu::noinline]] int FinishPoll(const KnownPoll& known, Word* arguments, int result) {
  return FinishRepeatedPoll(
      known, {kOp, kPositions<kOp>, kForward<kCount>, known.next, known.return_address, arguments},
      result);
}

// For a poll that is not the expected one, or is of other requests.
template <Op kOp, Handler* kHandler, size_t kCount>
[[gnu::noinline]] int PollApart(Definition& definition, const void* return_address,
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
[[gnu::always_inline]] inline int Poll(Definition& definition, Word* arguments) {
  const Invocation invocation{
      kOp, kPositions<kOp>, kForward<kCount>, &definition, __builtin_return_address(0), arguments};
  KnownPoll& expected = *last_poll->successor;
  if (IsFrom(expected, invocation) && HasSameRequests(expected, invocation) && TryBegin(expected)) {
    return RepeatPoll(expected, invocation, FinishPoll<kOp, kCount>);
  }
  return PollApart<kOp, kHandler, kCount>(definition, invocation.return_address, arguments);
}

template <Op kOp, Handler* kHandler, typename... Words>
[[gnu::always_inline]] inline int Dispatch(Definition& definition, Words... words) {
  constexpr size_t kCount = sizeof...(words);
  Word arguments[std::max<size_t>(kCount, 1)] = {words...};
  if constexpr (IsRepeatable(kOp)) {
    return Poll<kOp, kHandler, kCount>(definition, arguments);
  } else if constexpr (IsFrequent<kOp, kHandler>()) {
    return Record<kOp, kHandler, kCount>(definition, __builtin_return_address(0), arguments);
  } else {
    Invocation invocation{
        kOp,      kPositions<kOp>, kForward<kCount>, &definition, __builtin_return_address(0),
        arguments};
    return RecordAnyCall(invocation, kHandler);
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
    static constinit Definition definition(#symbol, op);                 \
    return Dispatch<op, handler>(definition __VA_OPT__(, ) __VA_ARGS__); \
  }

#define MPI_CALL(name, handler, kind, traits, ...)                  \
  UCTRACE_WRAPPER(MPI_##name, Op::MPI_##name, handler, __VA_ARGS__) \
  UCTRACE_WRAPPER(PMPI_##name, Op::MPI_##name, handler, __VA_ARGS__)
#include "agent/layers/mpi/calls.def"

}  // namespace uctrace::agent::mpi
