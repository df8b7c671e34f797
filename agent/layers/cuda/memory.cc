#include "agent/layers/cuda/memory.h"

#include <array>
#include <cstring>

#include "agent/layers/cuda/driver.h"
#include "agent/layers/cuda/gpus.h"
#include "agent/record/thread.h"
#include "agent/runtime/hooks.h"
#include "agent/runtime/modules.h"

namespace uctrace::agent::cuda {

struct Region {
  uintptr_t start = 0;
  uintptr_t size = 0;
  Memory place;

  bool Contains(uintptr_t address) const { return address - start < size; }
};

struct ThreadState {
  // An address may be freed and come back on another GPU at any time, and no hook sees every way
  // of freeing it. The driver never uses an allocation's id again, so that is the key.
  struct Known {
    uint64_t id = 0;
    Region region;
  };
  std::array<Known, 64> allocations;

  std::array<Region, 2> held;  // A call has at most a send and a receive buffer.
  uint32_t held_by = 0;        // Thread::calls.

  uint32_t hints_seen = 0;
  uint8_t unasked = 0;  // Buffers taken for host memory, modulo 256.
};

namespace {

std::atomic<bool> in_use{false};
std::atomic<uint32_t> hints{1};  // Rises whenever a context may have been made.

void BeginUse() {
  if (IsInUse() || in_use.exchange(true)) return;
  Log("the process uses CUDA");
}

// Memory is nearly always used by a thread that has its context. For the others, a buffer is
// looked up now and then all the same.
bool IsWorthAsking(ThreadState& state) {
  if (IsInUse()) return true;
  const Context context = CurrentContext();
  if (context == Context::kNoDriver) return false;
  if (context == Context::kSome) {
    LookForGpus();
    return true;
  }
  const uint32_t now = hints.load(std::memory_order_relaxed);
  return std::exchange(state.hints_seen, now) != now || ++state.unasked == 0;
}

Region Ask(ThreadState& state, uintptr_t address) {
  const Region host{address, 1};
  if (!IsWorthAsking(state)) return host;
  const Identity identity = Identify(address);
  if (identity.failed) segment.CountDrop(Drop::kGpus);
  if (!identity.is_cuda) return host;
  ThreadState::Known& known = state.allocations[identity.id % state.allocations.size()];
  if (identity.id != 0 && known.id == identity.id && known.region.Contains(address)) {
    return known.region;
  }
  BeginUse();
  const std::optional<Allocation> found = Describe(address);
  if (!found) {
    segment.CountDrop(Drop::kGpus);
    return host;
  }
  const Region region{found->start, found->size, {found->memory, RecordGpu(found->ordinal)}};
  if (region.place.gpu == 0 && found->ordinal >= 0) {
    segment.CountDrop(Drop::kGpus);
  } else {
    known = {identity.id, region};
  }
  return region;
}

// Unlike RecordModules it neither allocates nor holds a lock of the agent: an allocator may start a
// thread from inside malloc.
void LookForDriver() {
  static std::atomic<uint64_t> loads_seen{0};
  uint64_t loads = 0;
  ForEachModule([&](const dl_phdr_info& module) {
    loads = module.dlpi_adds;
    NoteModule(module.dlpi_name);
    return loads == loads_seen;
  });
  loads_seen = loads;
}

// Null for addresses that are no buffer, such as MPI_IN_PLACE, and if there is no memory.
ThreadState* StateFor(Thread& thread, uintptr_t address) {
  constexpr intptr_t kLeastAddress = 4096;
  if (static_cast<intptr_t>(address) < kLeastAddress) return nullptr;
  if (thread.cuda == nullptr) thread.cuda = TryNew<ThreadState>();
  if (thread.cuda == nullptr && IsInUse()) segment.CountDrop(Drop::kGpus);
  return thread.cuda;
}

}  // namespace

bool IsInUse() { return in_use.load(std::memory_order_relaxed); }

Memory Hold(Thread& thread, uintptr_t address) {
  ThreadState* state = StateFor(thread, address);
  if (state == nullptr) return {};
  const Region region = Ask(*state, address);
  const bool is_second = std::exchange(state->held_by, thread.calls()) == thread.calls();
  state->held = {region, is_second ? state->held[0] : Region{}};
  return region.place;
}

Memory Locate(Thread& thread, uintptr_t address) {
  ThreadState* state = StateFor(thread, address);
  if (state == nullptr) return {};
  if (thread.IsInCall() && state->held_by == thread.calls()) {
    for (const Region& region : state->held) {
      if (region.Contains(address)) return region.place;
    }
  }
  return Ask(*state, address).place;
}

void NoteModule(const char* path) {
  const char* slash = strrchr(path, '/');
  const std::string_view name = slash == nullptr ? path : slash + 1;
  if (!name.starts_with("libcuda.so")) return;
  driver_loaded = true;
  hooks::OnGpuDriverLoaded();
}

void NoteNewThread() {
  if (!IsDriverLoaded()) LookForDriver();
  if (!IsDriverLoaded() || IsInUse()) return;
  ++hints;
}

void NoteCudaTransportUsed() { BeginUse(); }

void LookForGpus() {
  if (!IsDriverLoaded()) return;
  ++hints;
  ForEachGpuInUse([](int32_t ordinal) {
    BeginUse();
    RecordGpu(ordinal);
  });
}

}  // namespace uctrace::agent::cuda
