// Functions that UCP calls in place of the program's callbacks.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <utility>

namespace uctrace::agent::ucp {

// Every UCP callback takes at most four arguments, each in an integer register.
using AnyCallback = void (*)(uintptr_t, uintptr_t, uintptr_t, uintptr_t);

// Each distinct callback gets a stand-in of its own, so that it is called whatever has become of
// the agent's notes on the request. A stand-in passes the callback and its arguments to kOnCall.
template <void (*kOnCall)(AnyCallback, uintptr_t, uintptr_t, uintptr_t, uintptr_t)>
class StandIns {
 public:
  // Returns `callback` itself if it is null or the stand-ins have run out.
  template <typename Callback>
  static Callback For(Callback callback) {
    static constexpr auto kFunctions = []<size_t... kIndex>(std::index_sequence<kIndex...>) {
      return std::array<AnyCallback, kCount>{At<kIndex>...};
    }
    (std::make_index_sequence<kCount>());
    const auto wanted = reinterpret_cast<AnyCallback>(reinterpret_cast<void (*)()>(callback));
    for (size_t i = 0; i < kCount && wanted != nullptr; ++i) {
      AnyCallback known = callbacks_[i].load(std::memory_order_relaxed);
      if (known == nullptr && callbacks_[i].compare_exchange_strong(known, wanted)) known = wanted;
      if (known == wanted) {
        return reinterpret_cast<Callback>(reinterpret_cast<void (*)()>(kFunctions[i]));
      }
    }
    return callback;
  }

 private:
  static constexpr size_t kCount = 32;

  template <size_t kIndex>
  static void At(uintptr_t first, uintptr_t second, uintptr_t third, uintptr_t fourth) {
    kOnCall(callbacks_[kIndex].load(std::memory_order_relaxed), first, second, third, fourth);
  }

  static inline std::array<std::atomic<AnyCallback>, kCount> callbacks_;
};

}  // namespace uctrace::agent::ucp
