// Hints for the paths that every message takes. Give each condition a hint of its own: one around
// `a && b` says nothing of `a`.
#pragma once

namespace uctrace::agent {

[[gnu::always_inline]] inline bool Likely(bool condition) { return __builtin_expect(condition, 1); }

// The other way then does not weigh on the choice of registers.
[[gnu::always_inline]] inline bool VeryLikely(bool condition) {
  return __builtin_expect_with_probability(condition, 1, 0.998);
}

// Its next use reads it from memory, so that no register is held for it until then.
template <typename T>
[[gnu::always_inline]] inline void KeepInMemory(T& object) {
  asm volatile("" : "+m"(object));
}

}  // namespace uctrace::agent
