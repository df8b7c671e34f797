// The exported MPI_* and PMPI_* functions. Fortran bindings and other tools call either name, so
// both are wrapped; each forwards to the next definition of its own name, and the outermost
// records.
#include <array>
#include <utility>

#include "agent/core/symbols.h"
#include "agent/mpi/callers.h"
#include "agent/mpi/errors.h"
#include "agent/mpi/handlers.h"
#include "agent/mpi/point_to_point.h"
#include "agent/mpi/polls.h"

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

template <Op kOp, Handler* kHandler, size_t kCount>
[[gnu::always_inline]] inline int Record(Next<void>& definition, const void* return_address,
                                         Word* arguments) {
  void* next = definition.Get();
  if (next == nullptr) [[unlikely]]
    return kNoLibrary;
  Invocation invocation{kOp, kPositions<kOp>, kForward<kCount>, next, return_address, arguments};
  Thread* thread = current_thread;
  if (thread == nullptr || thread->mpi == nullptr) [[unlikely]]
    thread = AttachMpiThread(kOp);
  bool recorded = thread != nullptr && !IsNested(*thread, arguments);
  if (indirect_callers.load(std::memory_order_relaxed) && recorded) [[unlikely]] {
    invocation.return_address = FindCaller(*thread, kOp, invocation.return_address, arguments);
    recorded = invocation.return_address != nullptr;
  }
  if (!recorded) [[unlikely]] {
    if constexpr (MattersUnrecorded(kOp)) NoteUnrecorded(invocation);
    return invocation.Forward();
  }
  if constexpr (HasShortcuts(kOp)) {
    Shortcut* found = library.is_open_mpi ? FindShortcut(*thread, KeyOf(invocation)) : nullptr;
    if (found != nullptr) return TakeShortcut<kOp>(*found, arguments[0], arguments[kCount - 1]);
  }
  ScopedUnwindGuard guard;
  const int result = kHandler(*thread, invocation);
  guard.Dismiss();
  if (result != 0) [[unlikely]]
    NoteErrorReturn(*thread, kOp, arguments, result);
  return result;
}

template <Op kOp, Handler* kHandler, size_t kCount>
[[gnu::noinline]] int RecordApart(Next<void>& definition, const void* return_address,
                                  Word* arguments) {
  return Record<kOp, kHandler, kCount>(definition, return_address, arguments);
}

template <Op kOp, Handler* kHandler, typename... Status>
[[gnu::always_inline]] inline int DispatchMessage(Next<void>& definition, Word buffer, Word count,
                                                  Word datatype, Word peer, Word tag, Word comm,
                                                  Status... status) {
  const void* return_address = __builtin_return_address(0);
  if (Shortcut* expected = ExpectedShortcut(
          {return_address, definition.Found(), count, datatype, peer, tag, comm})) {
    return TakeShortcut<kOp>(*expected, buffer, (status + ... + 0));
  }
  Word arguments[] = {buffer, count, datatype, peer, tag, comm, status...};
  return RecordApart<kOp, kHandler, std::size(arguments)>(definition, return_address, arguments);
}

template <Op kOp, size_t kCount>
[[gnu::noinline]] int FinishPoll(const KnownPoll& known, Word* arguments, int result) {
  return FinishRepeatedPoll(
      known, {kOp, kPositions<kOp>, kForward<kCount>, nullptr, nullptr, arguments}, result);
}

// For a poll that is not the expected one, or has to claim its requests.
template <Op kOp, Handler* kHandler, size_t kCount>
[[gnu::noinline]] int PollApart(Next<void>& definition, const void* return_address,
                                Word* arguments) {
  if (IsInFortranCall(arguments)) return_address = fortran_call.return_address;
  const Invocation invocation{
      kOp, kPositions<kOp>, kForward<kCount>, definition.Found(), return_address, arguments};
  KnownPoll* known = FindKnown(invocation);
  if (known != nullptr &&
      (InfoOf(kOp).kind == OpKind::kProbe || TryClaimAgain(*known->thread, invocation)) &&
      TryBegin(*known)) {
    return RepeatPoll<true>(*known, invocation, FinishPoll<kOp, kCount>);
  }
  return RecordApart<kOp, kHandler, kCount>(definition, return_address, arguments);
}

template <Op kOp, Handler* kHandler, size_t kCount>
[[gnu::always_inline]] inline int Poll(Next<void>& definition, Word* arguments) {
  const Invocation invocation{
      kOp,      kPositions<kOp>, kForward<kCount>, definition.Found(), __builtin_return_address(0),
      arguments};
  KnownPoll& expected = *last_poll->successor;
  if (IsFrom(expected, invocation) && HasSameRequests(expected, invocation) && TryBegin(expected)) {
    return RepeatPoll<false>(expected, invocation, FinishPoll<kOp, kCount>);
  }
  return PollApart<kOp, kHandler, kCount>(definition, invocation.return_address, arguments);
}

template <Op kOp, Handler* kHandler, typename... Words>
[[gnu::always_inline]] inline int Dispatch(Next<void>& definition, Words... words) {
  if constexpr (HasShortcuts(kOp)) {
    return DispatchMessage<kOp, kHandler>(definition, words...);
  } else if constexpr (IsRepeatable(kOp)) {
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
#include "agent/mpi/calls.def"

}  // namespace uctrace::agent::mpi
