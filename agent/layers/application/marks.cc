// Points and regions.
#include <algorithm>
#include <atomic>
#include <bit>
#include <cmath>
#include <utility>

#include "agent/layers/application/annotator.h"
#include "agent/layers/application/entries.h"
#include "agent/layers/application/guard.h"
#include "agent/layers/application/quiet_floats.h"
#include "agent/layers/application/sites.h"
#include "recorder/clock.h"

#define UCTRACE_NO_ANNOTATIONS
#include "recorder/uctrace.h"

namespace uctrace::agent::application {
namespace {

[[gnu::tls_model("initial-exec")]] constinit thread_local bool marking = false;

// Has the thread's annotator to itself. It has none in a handler that has interrupted a mark.
class ScopedMark {
 public:
  [[gnu::always_inline]] ScopedMark() : nested_(marking) {
    marking = true;
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (!nested_) annotator_ = own_annotator != nullptr ? own_annotator : AttachAnnotator();
  }
  [[gnu::always_inline]] ~ScopedMark() {
    std::atomic_signal_fence(std::memory_order_seq_cst);
    marking = nested_;
  }
  ScopedMark(const ScopedMark&) = delete;
  ScopedMark& operator=(const ScopedMark&) = delete;

  // False, and counted, if the mark cannot be recorded.
  [[gnu::always_inline]] bool TryFind(uint32_t label, OpKind kind) {
    label_ = label;
    if (annotator_ != nullptr && label != 0) tally_ = annotator_->TallyFor(label, kind);
    if (tally_ == nullptr) CountDrop();
    return tally_ != nullptr;
  }

  bool IsInRegion() const { return tally_->innermost != 0 || tally_->unrecorded != 0; }

  void Point(double value, const Caller& caller) {
    const uint32_t site = SiteFor(Op::kPoint, caller);
    Append(Op::kPoint, Now(), 0, site, {.value = std::bit_cast<uint64_t>(value)});
    const ScopedQuietFloats quiet;
    asm volatile("" : "+m"(value));
    Summarize([value, &tally = *tally_](abi::Summary& summary) {
      abi::Values& values = summary.point;
      // No comparison would let a number replace a NaN.
      if (summary.count == 1 || std::isnan(values.least)) values.least = values.most = value;
      values.least = std::min(values.least, value);
      values.most = std::max(values.most, value);
      // Welford's method: a sum of squares would cancel.
      if (summary.count == 1 && std::isfinite(value)) tally.origin = value;
      const double offset = value - tally.origin;
      const double deviation = offset - tally.mean;
      tally.mean += deviation / static_cast<double>(summary.count);
      values.mean = tally.origin + tally.mean;
      values.squares += deviation * (offset - tally.mean);
    });
  }

  void Begin(const Caller& caller) {
    Annotator& own = *annotator_;
    if (tally_->unrecorded != 0 || (own.open_free == 0 && own.open_used == Annotator::kOpenCap)) {
      ++tally_->unrecorded;
      return CountDrop();
    }
    const uint32_t site = SiteFor(Op::kRegion, caller);
    const uint32_t index = own.open_free != 0 ? own.open_free : ++own.open_used;
    if (own.open_free != 0) own.open_free = own.open[index].outer;
    const uint64_t now = Now();
    own.open[index] = {now, std::exchange(tally_->innermost, index)};
    abi::LabelTotalRow& row = *tally_->row;
    if (row.open == 0) recorder::Store(row.open_since, now);
    recorder::Publish(row.open, row.open + 1);
    Append(Op::kRegion, now, 0, site, {});
  }

  void End(const Caller& caller) {
    if (tally_->unrecorded != 0) {
      --tally_->unrecorded;
      return CountDrop();
    }
    const uint64_t now = Now();
    const uint32_t site = SiteFor(Op::kRegion, caller);
    abi::LabelTotalRow& row = *tally_->row;
    const uint32_t index = tally_->innermost;
    if (index == 0) {
      recorder::Add(row.unmatched, 1);
      return Append(Op::kRegion, now, kFlagCompletion | kFlagUntimed, site, {});
    }
    OpenRegion& region = annotator_->open[index];
    const uint64_t ticks = now - std::min(now, region.since);
    tally_->innermost = std::exchange(region.outer, std::exchange(annotator_->open_free, index));
    Summarize([ticks](abi::Summary& summary) {
      abi::Durations& durations = summary.region;
      durations.least = summary.count == 1 ? ticks : std::min(durations.least, ticks);
      durations.most = std::max(durations.most, ticks);
      durations.sum.Add(ticks);
      durations.squares.Add(static_cast<unsigned __int128>(ticks) * ticks);
    });
    recorder::Publish(row.open, row.open - 1);
    Append(Op::kRegion, now, kFlagCompletion, site, {.duration = ticks});
  }

 private:
  uint64_t Now() const { return recorder::ReadTicks(annotator_->clock); }

  // `add` gets the newest summary, with its count raised.
  template <typename Add>
  [[gnu::always_inline]] void Summarize(const Add& add) {
    abi::Summary* summaries = tally_->row->summaries;
    abi::Summary next = summaries[tally_->count % 2];
    next.count = ++tally_->count;
    add(next);
    next.check = next.Check();
    summaries[next.count % 2] = next;
    recorder::OrderStores();
  }

  [[gnu::always_inline]] void Append(Op op, uint64_t time, uint16_t flags, uint32_t site,
                                     abi::ApplicationFields fields) {
    if (annotator_->ring_id == 0) return CountDrop();
    abi::Record record{time, IdOf(op), flags, 0, site, static_cast<uint32_t>(own_tid)};
    fields.label = label_;
    record.application = fields;
    annotator_->ring.Write([&](abi::Record& row) { row = record; });
  }

  bool nested_;
  Annotator* annotator_ = nullptr;
  Tally* tally_ = nullptr;
  uint32_t label_ = 0;
};

}  // namespace

unsigned Mark(int mark, const char* label, size_t length, double value, void (*via)()) {
  if (!TryEnter()) return 0;
  const Caller caller = UCTRACE_CALLER(via);
  const uint32_t id = LabelFor(label, length);
  ScopedMark own;
  if (!own.TryFind(id, mark == UCTRACE_POINT_ ? OpKind::kPoint : OpKind::kRegion)) return 0;
  if (mark == UCTRACE_TOGGLE_) mark = own.IsInRegion() ? UCTRACE_END_ : UCTRACE_BEGIN_;
  if (mark == UCTRACE_POINT_) own.Point(value, caller);
  if (mark == UCTRACE_END_) own.End(caller);
  if (mark != UCTRACE_BEGIN_) return 0;
  own.Begin(caller);
  return id;
}

void Leave(unsigned region) {
  if (!TryEnter()) return;
  ScopedMark own;
  if (own.TryFind(region <= kLabelCap ? region : 0, OpKind::kRegion)) {
    own.End(UCTRACE_CALLER(nullptr));
  }
}

}  // namespace uctrace::agent::application
