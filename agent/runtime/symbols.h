// Finding the definitions that the wrappers stand in front of.
#pragma once

#include <dlfcn.h>

#include <cerrno>
#include <cstdint>

#include "recorder/ordering.h"

#define UCTRACE_EXPORT extern "C" [[gnu::visibility("default")]]

namespace uctrace::agent {

// A failed look-up must not show in the program's errno or dlerror().
class ScopedQuiet {
 public:
  ~ScopedQuiet() {
    dlerror();
    errno = errno_;
  }

 private:
  int errno_ = errno;
};

// The next definition after the agent's own, also in a library that was loaded late and with
// RTLD_LOCAL. That library then stays loaded, so the address can be kept. Null if there is none.
void* FindNext(const char* name);

// Lets FindNext answer without the loader from now on, if the definition is in the global scope.
// Returns whether it is. For one thread at a time, inside a ScopedQuiet.
bool RememberNext(const char* name);

// The symbol as the library that contains `inside` sees it.
void* FindFrom(const void* inside, const char* name);

// The addresses that the loaded file around `inside` occupies.
struct Extent {
  uintptr_t start = 0;
  uintptr_t end = 0;

  bool Contains(const void* address) const {
    return reinterpret_cast<uintptr_t>(address) - start < end - start;
  }
};
Extent ExtentOf(const void* inside);

// A function that is looked up on first use.
template <typename Function>
class Next {
 public:
  constexpr explicit Next(const char* name) : name_(name) {}

  [[gnu::always_inline]] Function* Get() {
    Function* function = recorder::Load(function_);
    if (function != nullptr) [[likely]]
      return function;
    return Resolve();
  }

  // Once it is set, it never changes. A plain read lets the compiler call through it.
  [[gnu::always_inline]] bool IsFound() const { return function_ != nullptr; }

  // Null unless Get has found it.
  [[gnu::always_inline]] Function* Found() const { return function_; }

 private:
  [[gnu::noinline, gnu::cold]] Function* Resolve() {
    auto* function = reinterpret_cast<Function*>(FindNext(name_));
    recorder::Store(function_, function);
    return function;
  }

  Function* function_ = nullptr;
  const char* name_;
};

}  // namespace uctrace::agent
