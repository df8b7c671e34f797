#include "agent/layers/application/guard.h"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>

#include "agent/layers/process/process.h"
#include "agent/record/call_stacks.h"
#include "recorder/ring_writer.h"
#include "recorder/thread_id.h"

namespace uctrace::agent::application {

[[gnu::tls_model("initial-exec")]] constinit thread_local int32_t own_tid = 0;

namespace {

[[gnu::tls_model("initial-exec")]] constinit thread_local bool on_slow_path = false;
pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
std::atomic<bool> off{false};
std::atomic<pid_t> starter{0};

// The child of a fork may have inherited the start half done, with its lock held.
bool TryStart() {
  pid_t first = 0;
  const bool inherited = !starter.compare_exchange_strong(first, getpid()) && first != getpid();
  if (inherited || !StartRecording()) {
    off = true;
    return false;
  }
  process::WatchSignals();
  return true;
}

}  // namespace

bool TryEnterFirst() {
  if (off.load(std::memory_order_relaxed) || on_slow_path) return false;
  const int saved = errno;
  on_slow_path = true;  // The program's malloc may be annotated.
  const bool in_handler = IsInSignalHandler();
  const bool recorded = IsRecording() || (!in_handler && TryStart());
  if (recorded && !in_handler) process::EnsureAlternateStack();
  if (recorded) own_tid = recorder::ThreadId();
  on_slow_path = false;
  errno = saved;
  return recorded;
}

SlowPath::SlowPath() : errno_(errno) {
  if (on_slow_path) return;
  on_slow_path = true;
  std::atomic_signal_fence(std::memory_order_seq_cst);
  in_signal_handler_ = IsInSignalHandler();
  held_ = !(in_signal_handler_ && segment.IsGrowing()) && pthread_mutex_lock(&mutex) == 0;
  on_slow_path = held_;
}

SlowPath::~SlowPath() {
  if (held_) {
    pthread_mutex_unlock(&mutex);
    on_slow_path = false;
  }
  errno = errno_;
}

abi::ChunkHeader* TryAddRing(uint32_t row_size, uint32_t capacity, const char* name) {
  for (; capacity >= recorder::kLeastRingCapacity; capacity /= 2) {
    if (auto* chunk = segment.TryAppendSpare(abi::Table::kRing, row_size, capacity, name)) {
      return chunk;
    }
  }
  return nullptr;
}

}  // namespace uctrace::agent::application
