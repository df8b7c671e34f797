// Standing in front of the functions of libc and libgcc_s.
#pragma once

#include <dlfcn.h>

#include <atomic>

#include "agent/runtime/symbols.h"

// Defines the exported `symbol` under another name, which keeps it apart from the declarations
// and inline forms in libc's headers.
// NOLINTBEGIN(clang-diagnostic-reserved-identifier): many of libc's names begin with an underscore.
#define UCTRACE_INTERPOSE(result, symbol, parameters)                \
  UCTRACE_EXPORT result Interposed_##symbol parameters asm(#symbol); \
  result Interposed_##symbol parameters
// NOLINTEND(clang-diagnostic-reserved-identifier)

namespace uctrace::agent::process {

// Each file looks its functions up when the agent loads. To do so at a first call would free the
// text of the program's dlerror(), and is not safe in a signal handler. Only the constructors of
// other libraries can come earlier.
template <typename Function>
class Libc {
 public:
  constexpr explicit Libc(const char* name) : name_(name) {}

  [[gnu::always_inline]] Function* operator*() {
    Function* function = function_.load(std::memory_order_relaxed);
    if (function != nullptr) [[likely]]
      return function;
    return Resolve();
  }

  [[gnu::noinline]] Function* Resolve() {
    const int saved = errno;
    auto* function = reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name_));
    function_.store(function, std::memory_order_relaxed);
    errno = saved;
    return function;
  }

 private:
  std::atomic<Function*> function_{nullptr};
  const char* name_;
};

template <typename... Functions>
void ResolveAll(Functions&... functions) {
  (functions.Resolve(), ...);
}

}  // namespace uctrace::agent::process
