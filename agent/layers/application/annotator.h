// A thread that marks points and regions: its ring, its totals and its open regions.
#pragma once

#include <array>
#include <cstdint>

#include "agent/layers/application/labels.h"
#include "agent/runtime/recording.h"
#include "recorder/abi_application.h"
#include "recorder/ring_writer.h"

namespace uctrace::agent::application {

// What the thread keeps to itself about a row of totals.
struct Tally {
  abi::LabelTotalRow* row;
  uint64_t count;
  double origin;        // Of points: the first value, so that large ones do not round the mean.
  double mean;          // Less the origin.
  uint32_t innermost;   // Indexes Annotator::open; 0 if the thread is not in the region.
  uint32_t unrecorded;  // Further levels of it, which found no room.
  uint32_t tenure;      // Annotator::tenure when those two were last valid.
};

struct OpenRegion {
  uint64_t since;
  uint32_t outer;  // Of the same label; or the next that is free.
};

// It is never freed: when its thread ends, the next new one takes it over. It is large, and lies in
// a mapping of its own, of which only the pages that are used take memory.
struct Annotator {
  static constexpr uint32_t kOpenCap = 1 << 16;

  // Null if there is no room.
  [[gnu::always_inline]] Tally* TallyFor(uint32_t label, OpKind kind) {
    Tally& tally = tallies[2 * label + (kind == OpKind::kRegion ? 1 : 0)];
    return tally.tenure == tenure || TryClaim(tally, label, kind) ? &tally : nullptr;
  }

  bool TryClaim(Tally& tally, uint32_t label, OpKind kind);

  recorder::RingWriter<abi::Record> ring;
  uint32_t ring_id = 0;  // 0 if the ring found no room.
  abi::Clock clock = abi::Clock::kMonotonicNs;
  uint32_t tenure = 0;     // Counts its threads.
  uint32_t open_used = 0;  // The entries of `open` after this one were never used.
  uint32_t open_free = 0;
  bool rows_refused = false;
  recorder::TableWriter<abi::LabelTotalRow> rows{segment, abi::Table::kLabelTotals,
                                                 recorder::InSpareRoom{}};
  Annotator* next_ended = nullptr;
  Tally* tallies = nullptr;    // Two for each label.
  OpenRegion* open = nullptr;  // From 1 to kOpenCap.
};

[[gnu::tls_model("initial-exec")]] extern constinit thread_local Annotator* own_annotator;

// Sets own_annotator. Null if there is no room.
Annotator* AttachAnnotator();

}  // namespace uctrace::agent::application
