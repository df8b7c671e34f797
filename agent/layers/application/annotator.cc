#include "agent/layers/application/annotator.h"

#include <pthread.h>
#include <sys/mman.h>

#include <algorithm>
#include <new>
#include <utility>

#include "agent/layers/application/guard.h"

namespace uctrace::agent::application {

[[gnu::tls_model("initial-exec")]] constinit thread_local Annotator* own_annotator = nullptr;

namespace {

constexpr uint32_t kAnnotatorCap = 1024;
// A program may have a thread on every core, and all but the first few get a small ring.
constexpr uint32_t kFullRings = 8;
constexpr uint32_t kSmallRingShare = 16;
constexpr uint32_t kLeastRing = 256;

struct Mapping {
  alignas(Annotator) std::byte annotator[sizeof(Annotator)];
  Tally tallies[2 * (kLabelCap + 1)];
  OpenRegion open[Annotator::kOpenCap + 1];
};

[[gnu::tls_model("initial-exec")]] constinit thread_local bool refused = false;
pthread_key_t exit_key;
bool has_exit_key = false;
uint32_t annotators = 0;
Annotator* ended = nullptr;

void Detach(void* attached) {
  own_annotator = nullptr;
  if (!IsRecording()) return;
  auto* annotator = static_cast<Annotator*>(attached);
  if (const SlowPath slow; slow) annotator->next_ended = std::exchange(ended, annotator);
}

Annotator* TryAddAnnotator() {
  if (annotators == 0) has_exit_key = pthread_key_create(&exit_key, Detach) == 0;
  if (annotators == kAnnotatorCap) return nullptr;
  const uint32_t full = CapacityOf<abi::Record>(LaterRingBytes());
  const uint32_t small = std::max(full / kSmallRingShare, kLeastRing);
  const uint32_t capacity = ++annotators <= kFullRings ? full : small;
  void* memory = mmap(nullptr, sizeof(Mapping), PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) return nullptr;
  madvise(memory, sizeof(Mapping), MADV_NOHUGEPAGE);
  auto* mapping = static_cast<Mapping*>(memory);
  auto* annotator = new (mapping->annotator) Annotator{
      .clock = segment.header().clock, .tallies = mapping->tallies, .open = mapping->open};
  // With little room, totals come before history.
  annotator->rows.TryMakeRoom(1);
  if (abi::ChunkHeader* chunk = TryAddRing(sizeof(abi::Record), capacity, "application")) {
    annotator->ring.Use(chunk);
    annotator->ring_id = chunk->first_id;
  }
  return annotator;
}

}  // namespace

Annotator* AttachAnnotator() {
  if (refused) return nullptr;
  bool in_signal_handler = false;
  Annotator* annotator = nullptr;
  if (const SlowPath slow; slow) {
    in_signal_handler = slow.in_signal_handler();
    annotator = ended != nullptr ? std::exchange(ended, ended->next_ended) : TryAddAnnotator();
    refused = annotator == nullptr;
  }
  if (annotator == nullptr) return nullptr;
  // The regions that its last thread left open stay open.
  ++annotator->tenure;
  annotator->open_used = annotator->open_free = 0;
  // That may call malloc, so one that a handler has attached is never taken over.
  if (has_exit_key && !in_signal_handler) pthread_setspecific(exit_key, annotator);
  return own_annotator = annotator;
}

bool Annotator::TryClaim(Tally& tally, uint32_t label, OpKind kind) {
  if (tally.row == nullptr) {
    if (rows_refused) return false;
    const SlowPath slow;
    if (!slow) return false;
    tally.row = rows.TryAdd({.label = label, .kind = kind, .ring = ring_id}).row;
    rows_refused = tally.row == nullptr;
    if (rows_refused) return false;
  }
  recorder::Store(tally.row->tid, own_tid);
  tally.innermost = tally.unrecorded = 0;
  tally.tenure = tenure;
  return true;
}

}  // namespace uctrace::agent::application
