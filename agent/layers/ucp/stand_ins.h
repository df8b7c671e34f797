// Functions that UCP calls in place of the program's callbacks.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "agent/runtime/likely.h"
#include "recorder/ordering.h"

namespace uctrace::agent::ucp {

// Every UCP callback takes at most four arguments, each in an integer register.
using AnyCallback = void (*)(uintptr_t, uintptr_t, uintptr_t, uintptr_t);

// Each distinct callback gets a stand-in of its own, so that it is called whatever has become of
// the agent's notes on the request. A stand-in passes its arguments and the callback to kOnCall.
template <void (*kOnCall)(uintptr_t, uintptr_t, uintptr_t, uintptr_t, AnyCallback)>
class StandIns {
 public:
  // Returns `callback` itself if it is null or the stand-ins have run out.
  template <typename Callback>
  static Callback For(Callback callback) {
    return callback == nullptr ? nullptr : As<Callback>(Search(As<AnyCallback>(callback)));
  }

  // Without a call, for one of the first few that For has seen.
  template <typename Callback>
  [[gnu::always_inline]] static bool TryReplace(Callback& callback) {
    const auto wanted = As<AnyCallback>(callback);
    const auto is = [&](size_t index, AnyCallback stand_in) __attribute__((always_inline)) {
      if (!Likely(recorder::Holds<AnyCallback>(callbacks_[index], wanted))) return false;
      callback = As<Callback>(stand_in);
      return true;
    };
    return is(0, At<0>) || is(1, At<1>) || is(2, At<2>) || is(3, At<3>);
  }

 private:
  static constexpr size_t kCount = 32;

  template <typename To, typename From>
  [[gnu::always_inline]] static To As(From function) {
    return reinterpret_cast<To>(reinterpret_cast<void (*)()>(function));
  }

  [[gnu::noinline]] static AnyCallback Search(AnyCallback wanted) {
    static constexpr auto kFunctions = []<size_t... kIndex>(std::index_sequence<kIndex...>) {
      return std::array<AnyCallback, kCount>{At<kIndex>...};
    }
    (std::make_index_sequence<kCount>());
    for (size_t i = 0; i < kCount; ++i) {
      AnyCallback known = callbacks_[i].load(std::memory_order_relaxed);
      if (known == Free && callbacks_[i].compare_exchange_strong(known, wanted)) known = wanted;
      if (known == wanted) return kFunctions[i];
    }
    return wanted;
  }

  template <size_t kIndex>
  static void At(uintptr_t first, uintptr_t second, uintptr_t third, uintptr_t fourth) {
    kOnCall(first, second, third, fourth, callbacks_[kIndex].load(std::memory_order_relaxed));
  }

  // In a place that is not taken. Null would be found by a null callback.
  static void Free(uintptr_t /*first*/, uintptr_t /*second*/, uintptr_t /*third*/,
                   uintptr_t /*fourth*/) {}

  struct Place : std::atomic<AnyCallback> {
    constexpr Place() : atomic(Free) {}
  };

  static inline constinit std::array<Place, kCount> callbacks_;
};

}  // namespace uctrace::agent::ucp
