// When an annotation may be recorded, and when it may take a slow path.
#pragma once

#include <cstdint>

#include "agent/runtime/recording.h"

namespace uctrace::agent::application {

// 0 until the thread's first annotation.
[[gnu::tls_model("initial-exec")]] extern constinit thread_local int32_t own_tid;

// Starts the recording if need be.
bool TryEnterFirst();

// False if this process is not recorded.
[[gnu::always_inline]] inline bool TryEnter() {
  return (own_tid != 0 && IsRecording()) || TryEnterFirst();
}

inline void CountDrop() { segment.CountDrop(Drop::kAnnotations); }

// Holds the lock of all that annotations share. It is refused where waiting for that, or for the
// segment's, could mean waiting for the code that a signal handler has interrupted.
class SlowPath {
 public:
  SlowPath();
  ~SlowPath();
  SlowPath(const SlowPath&) = delete;
  SlowPath& operator=(const SlowPath&) = delete;

  explicit operator bool() const { return held_; }

  // Then malloc and the agent's other locks are out of bounds.
  bool in_signal_handler() const { return in_signal_handler_; }

 private:
  int errno_;
  bool in_signal_handler_ = false;
  bool held_ = false;
};

// The ring that has this many rows, a power of two, or the largest that finds room. May be null.
abi::ChunkHeader* TryAddRing(uint32_t row_size, uint32_t capacity, const char* name);

}  // namespace uctrace::agent::application
