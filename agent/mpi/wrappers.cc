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

template <Op kOp, Handler* kHandler, typename... Words>
[[gnu::always_inline]] inline int Dispatch(Next<void>& definition, Words... words) {
  void* next = definition.Get();
  if (next == nullptr) [[unlikely]]
    return kNoLibrary;
  Word arguments[sizeof...(words) + 1] = {words...};
  Invocation invocation{
      kOp,      kPositions<kOp>, kForward<sizeof...(words)>, next, __builtin_return_address(0),
      arguments};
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
  ScopedUnwindGuard guard(*thread);
  const int result = kHandler(*thread, invocation);
  guard.Dismiss();
  if (result != 0) [[unlikely]]
    NoteErrorReturn(*thread, kOp, arguments, result);
  return result;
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
