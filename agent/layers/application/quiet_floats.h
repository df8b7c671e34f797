// A program may trap floating-point exceptions, or look at their flags. The agent's arithmetic on
// its values must do neither harm.
#pragma once

#include <cstdint>

namespace uctrace::agent::application {

// Operands must be loaded from memory, and results stored, within its scope.
class ScopedQuietFloats {
 public:
  ScopedQuietFloats(const ScopedQuietFloats&) = delete;
  ScopedQuietFloats& operator=(const ScopedQuietFloats&) = delete;

#if defined(__x86_64__)
  ScopedQuietFloats() : saved_(Read()) {
    if ((saved_ & ~kFlags) != kDefault) Write(kDefault);
  }
  ~ScopedQuietFloats() {
    if (Read() != saved_) Write(saved_);
  }

 private:
  static constexpr uint32_t kFlags = 0x3f;  // Of MXCSR.
  static constexpr uint32_t kDefault = 0x1f80;

  static uint32_t Read() {
    uint32_t state = 0;
    asm volatile("stmxcsr %0" : "=m"(state) : : "memory");
    return state;
  }
  static void Write(uint32_t state) { asm volatile("ldmxcsr %0" : : "m"(state) : "memory"); }

  uint32_t saved_;
#elif defined(__aarch64__)
  ScopedQuietFloats() {
    asm volatile("mrs %0, fpcr\n\tmrs %1, fpsr" : "=r"(control_), "=r"(flags_) : : "memory");
    if (control_ != 0) asm volatile("msr fpcr, xzr" : : : "memory");
  }
  ~ScopedQuietFloats() {
    asm volatile("msr fpsr, %0" : : "r"(flags_) : "memory");
    if (control_ != 0) asm volatile("msr fpcr, %0" : : "r"(control_) : "memory");
  }

 private:
  uint64_t control_ = 0;
  uint64_t flags_ = 0;
#endif
};

}  // namespace uctrace::agent::application
