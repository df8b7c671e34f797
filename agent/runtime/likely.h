// Hints for the paths that every message takes. Give each condition a hint of its own: one around
// `a && b` says nothing of `a`.
#pragma once

namespace uctrace::agent {

[[gnu::always_inline]] inline bool Likely(bool condition) { return __builtin_expect(condition, 1); }

// The other way then does not weigh on the choice of registers.
[[gnu::always_inline]] inline bool VeryLikely(bool condition) {
  return __builtin_expect_with_probability(condition, 1, 0.998);
}

}  // namespace uctrace::agent
