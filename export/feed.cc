#include "export/feed.h"

#include <algorithm>
#include <optional>
#include <set>
#include <tuple>

#include "analysis/link/messages.h"
#include "model/text.h"

namespace uctrace::exports {
namespace {

using model::Event;

constexpr size_t kProgressStep = 1 << 14;
constexpr size_t kMostEarlyRegions = 1024;

using GapKey = std::tuple<model::GapCause, uint16_t, uint64_t, uint64_t>;

GapKey KeyOf(const model::Gap& gap) { return {gap.cause, gap.thread, gap.position, gap.records}; }

class ProcessFeed {
 public:
  ProcessFeed(const Input& input, ProcessIndex index, Sink& sink, Tally& tally)
      : input_(input),
        scope_(input.scope),
        index_(index),
        process_(input.job.processes[index]),
        sink_(sink),
        tally_(tally) {
    if (Wants(Layer::kMpi)) namer_.emplace(input.job, input.source, index);
    if (input.gaps_ahead) ahead_ = input.gaps_ahead(index);
    std::ranges::stable_sort(ahead_, {}, &model::Gap::start);
    std::ranges::reverse(ahead_);
    for (const model::Gap& gap : ahead_) foreseen_.insert(KeyOf(gap));
  }

  void Run() {
    sink_.BeginProcess(index_, Span());
    input_.source.Read(index_,
                       [&](std::span<const Event> events, std::span<const model::Gap> gaps) {
                         for (const model::Gap& gap : gaps) Take(gap);
                         while (!events.empty() && !sink_.failed()) {
                           const size_t step = std::min(events.size(), kProgressStep);
                           for (const Event& event : events.first(step)) Take(event);
                           events = events.subspan(step);
                           input_.progress(step);
                         }
                       });
    GiveGapsBefore(std::numeric_limits<model::TimeNs>::max());
    if (Life().end >= scope_.since) GiveEarlyRegions();
    sink_.EndProcess();
  }

 private:
  bool Wants(Layer layer) const { return scope_.layers.Admits(model::Name(layer)); }

  // All layers but the application's share the threads' rings.
  bool Wants(const model::Gap& gap) const {
    const bool wants_annotations = Wants(Layer::kApplication);
    return gap.thread == 0 ? wants_annotations
                           : !wants_annotations || scope_.layers.names.size() != 1;
  }

  analysis::TimeSpan Life() const {
    const model::Dump& dump = process_.dump;
    return {process_.start_time,
            dump.death && dump.death->time != 0 ? dump.death->time : dump.time};
  }

  analysis::TimeSpan Span() const {
    const auto [born, ended] = Life();
    const model::TimeNs end = std::max(born, std::min(ended, scope_.until));
    return {std::clamp(scope_.since, born, end), end};
  }

  void Take(const model::Gap& gap) {
    if (namer_) namer_->Skip(gap);
    if (!foreseen_.contains(KeyOf(gap))) Give(gap);
  }

  void GiveGapsBefore(model::TimeNs time) {
    for (; !ahead_.empty() && ahead_.back().start < time; ahead_.pop_back()) Give(ahead_.back());
  }

  void Give(const model::Gap& gap) {
    if (gap.start > scope_.until || !Wants(gap)) return;
    if (gap.start >= scope_.since) GiveEarlyRegions();
    if (MayHideEndsOfRegions(gap)) early_regions_.clear();
    if (gap.end < scope_.since) return;
    Tally::Gaps& sum = tally_.gaps[gap.cause];
    if (sum.processes.empty() || sum.processes.back() != index_) sum.processes.push_back(index_);
    sum.records += gap.records;
    sum.end = std::max(sum.end, gap.end);
    sink_.Add(gap);
  }

  void Take(const Event& event) {
    GiveGapsBefore(event.time);
    if (!scope_.layers.Admits(model::LayerName(process_.op(event.op)))) return;
    const auto message = namer_ ? namer_->Name(event) : std::nullopt;
    if (event.time > scope_.until) return;
    Item item = {.event = event, .op = &process_.op(event.op)};
    const bool is_region = item.op->kind == OpKind::kRegion;
    const model::TimeNs end = is_region ? event.time : event.time + event.duration;
    if (end < scope_.since) {
      if (is_region) NoteEarlyRegion(item);
      return;
    }
    if (event.layer == Layer::kMpi && event.peer != kNullPeer) {
      if (event.time >= scope_.since && model::BeginsASend(*item.op, event)) {
        item.end = MessageEnd::kSend;
      } else if (end <= scope_.until && model::EndsAReceive(*item.op, event)) {
        item.end = MessageEnd::kReceive;
      }
      if (message && item.end != MessageEnd::kNone) item.message = analysis::DigestOf(*message);
    }
    // Another thread's may yet end before the scope.
    GiveEarlyRegions(event.time < scope_.since ? std::optional(event.thread) : std::nullopt);
    Give(item);
    tally_.last = std::max(tally_.last, std::min(end, scope_.until));
  }

  void Give(const Item& item) {
    ++tally_.events;
    tally_.sends += item.end == MessageEnd::kSend ? 1 : 0;
    sink_.Add(item);
  }

  void NoteEarlyRegion(const Item& item) {
    if (!item.event.Has(kFlagCompletion)) {
      if (early_regions_.size() < kMostEarlyRegions) early_regions_.push_back(item);
      return;
    }
    const auto begin =
        std::find_if(early_regions_.rbegin(), early_regions_.rend(), [&](const Item& open) {
          return open.event.key == item.event.key && open.event.tid == item.event.tid;
        });
    if (begin != early_regions_.rend()) early_regions_.erase(std::next(begin).base());
  }

  void GiveEarlyRegions(std::optional<uint16_t> thread = std::nullopt) {
    const auto is_due = [&](const Item& begin) { return !thread || begin.event.thread == *thread; };
    for (const Item& begin : early_regions_) {
      if (is_due(begin)) Give(begin);
    }
    std::erase_if(early_regions_, is_due);
  }

  const Input& input_;
  const Scope& scope_;
  const ProcessIndex index_;
  const model::Process& process_;
  Sink& sink_;
  Tally& tally_;
  std::optional<analysis::MessageNamer> namer_;
  std::vector<Item> early_regions_;  // Begun before the scope, and still open.
  std::vector<model::Gap> ahead_;    // Those not yet given, the latest first.
  std::set<GapKey> foreseen_;
};

}  // namespace

Tally Feed(const Input& input, Sink& sink) {
  Tally tally;
  for (const ProcessIndex index : input.scope.processes) {
    if (!sink.failed()) ProcessFeed(input, index, sink, tally).Run();
  }
  return tally;
}

}  // namespace uctrace::exports
