#include "export/feed.h"

#include <algorithm>
#include <optional>

#include "analysis/messages.h"

namespace uctrace::exports {
namespace {

using model::Event;

constexpr size_t kProgressStep = 1 << 14;
constexpr size_t kMostEarlyRegions = 1024;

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
    if (Life().end >= scope_.since) GiveEarlyRegions();
    sink_.EndProcess();
  }

 private:
  bool Wants(Layer layer) const {
    return scope_.layers.empty() || std::ranges::count(scope_.layers, layer) > 0;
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
    if (gap.end < scope_.since || gap.start > scope_.until) return;
    Tally::Gaps& sum = tally_.gaps[gap.cause];
    if (sum.processes.empty() || sum.processes.back() != index_) sum.processes.push_back(index_);
    sum.records += gap.records;
    sum.end = std::max(sum.end, gap.end);
    sink_.Add(gap);
  }

  void Take(const Event& event) {
    if (!Wants(event.layer)) return;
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
      if (event.time >= scope_.since && analysis::BeginsASend(*item.op, event)) {
        item.end = MessageEnd::kSend;
      } else if (end <= scope_.until && analysis::EndsAReceive(*item.op, event)) {
        item.end = MessageEnd::kReceive;
      }
      if (message && item.end != MessageEnd::kNone) item.message = analysis::DigestOf(*message);
    }
    GiveEarlyRegions();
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

  void GiveEarlyRegions() {
    for (const Item& begin : early_regions_) Give(begin);
    early_regions_.clear();
  }

  const Input& input_;
  const Scope& scope_;
  const ProcessIndex index_;
  const model::Process& process_;
  Sink& sink_;
  Tally& tally_;
  std::optional<analysis::MessageNamer> namer_;
  std::vector<Item> early_regions_;  // Begun before the scope, and still open.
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
