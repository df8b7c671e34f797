// From Fortran, a wrapper's return address lies in MPI's binding library. These stubs stand in
// front of the bindings, and note the application's return address for the wrapper to find.
#include <atomic>
#include <utility>

#include "agent/layers/mpi/callers.h"
#include "agent/layers/mpi/library.h"
#include "agent/runtime/symbols.h"

namespace uctrace::agent::mpi {
namespace {

// All arguments are pointers or string lengths, and no binding has more than these. Where it has
// fewer, the rest are words of the caller's own frames, which are copied and ignored.
#define UCTRACE_SIXTEEN(prefix)                                                             \
  prefix a, prefix b, prefix c, prefix d, prefix e, prefix f, prefix g, prefix h, prefix i, \
      prefix j, prefix k, prefix l, prefix m, prefix n, prefix o, prefix p

using Binding = void(UCTRACE_SIXTEEN(Word));

// Passed beside the arguments, so that a stub is a few stores and a jump.
struct Entry {
  std::atomic<Binding*>* next;
  const char* symbol;
  const void* return_address;
  Op op;
};
[[gnu::tls_model("initial-exec")]] constinit thread_local Entry entered{};

class ScopedFortranCall {
 public:
  explicit ScopedFortranCall(const Entry& entry) : outer_(fortran_call) {
    fortran_call = {reinterpret_cast<uintptr_t>(this), entry.return_address, entry.op};
  }
  ~ScopedFortranCall() { fortran_call = outer_; }
  ScopedFortranCall(const ScopedFortranCall&) = delete;
  ScopedFortranCall& operator=(const ScopedFortranCall&) = delete;

 private:
  FortranCall outer_;
};

[[gnu::noipa]] void Forward(UCTRACE_SIXTEEN(Word)) {
  const Entry entry = entered;
  Binding* next = entry.next->load(std::memory_order_relaxed);
  if (next == nullptr) [[unlikely]] {
    next = reinterpret_cast<Binding*>(FindNext(entry.symbol));
    if (next == nullptr) return;
    indirect_callers = true;
    entry.next->store(next);
  }
  if (Thread* thread = current_thread) thread->MarkNotReady();
  const ScopedFortranCall call(entry);
  next(UCTRACE_SIXTEEN());
}

}  // namespace

#define UCTRACE_STUB(name, symbol)                                           \
  UCTRACE_EXPORT void symbol(UCTRACE_SIXTEEN(Word)) {                        \
    static constinit std::atomic<Binding*> next;                             \
    entered = {&next, #symbol, __builtin_return_address(0), Op::MPI_##name}; \
    Forward(UCTRACE_SIXTEEN());                                              \
  }

// mpif.h and `use mpi`; then `use mpi_f08`, without and with array descriptors.
#define FORTRAN_CALL(name, lower)        \
  UCTRACE_STUB(name, mpi_##lower##_)     \
  UCTRACE_STUB(name, mpi_##lower##_f08_) \
  UCTRACE_STUB(name, mpi_##lower##_f08ts_)

// MPICH has named the large-count forms in two ways.
#define FORTRAN_COUNTED(name, lower)             \
  FORTRAN_CALL(name, lower)                      \
  UCTRACE_STUB(name, mpi_##lower##_f08_large_)   \
  UCTRACE_STUB(name, mpi_##lower##_f08ts_large_) \
  UCTRACE_STUB(name, mpi_##lower##_c_f08_)       \
  UCTRACE_STUB(name, mpi_##lower##_c_f08ts_)

#include "fortran_calls.def"
UCTRACE_STUB(Win_allocate, mpi_win_allocate_cptr_)
UCTRACE_STUB(Win_allocate_shared, mpi_win_allocate_shared_cptr_)

}  // namespace uctrace::agent::mpi
