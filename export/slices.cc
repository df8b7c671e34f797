#include "export/slices.h"

#include <algorithm>
#include <deque>
#include <map>
#include <optional>

#include "export/fields.h"

namespace uctrace::exports {
namespace {

using model::Event;
using model::TimeNs;

constexpr size_t kDeepestRegion = 256;

// One lane. A call is left only once a later event shows that nothing more belongs to it.
class Nest {
 public:
  Nest(Canvas& canvas, Lane lane, analysis::TimeSpan span, TimeNs until)
      : canvas_(canvas), lane_(lane), now_(span.start), end_(span.end), until_(until) {}

  void Add(const Item& item) {
    const Event& event = item.event;
    if (!unclaimed_.empty() && unclaimed_.front().event.time < event.time) GiveUnclaimed();
    if (item.IsCall()) return AddCall(item);
    if (item.op->kind == OpKind::kRegion) return AddRegion(item);
    if (IsInsideCall(event)) {
      // Times and durations are rounded apart.
      call_->end = std::max(call_->end, event.time);
      if (event.Has(kFlagPart) && item.end == MessageEnd::kReceive) {
        call_->receive = item;
        return;
      }
    } else if (event.layer == Layer::kMpi && event.Has(kFlagCompletion)) {
      return unclaimed_.push_back(item);
    }
    Instant(item);
  }

  void Add(const model::Gap& gap) {
    GiveUnclaimed();
    Advance(std::min(gap.start, end_));
    // A call that was written after the gap has lasted through it.
    if (call_ && (IsPolling() || call_->item.event.position < gap.position)) EndCalls(now_);
    canvas_.Gap(lane_, {now_, std::max(now_, std::min(gap.end, end_))}, gap);
  }

  void EndRegionsAt(TimeNs time) {
    if (regions_.empty()) return;
    GiveUnclaimed();
    Advance(std::min(time, end_));
    for (Region& region : regions_) region.ended = true;
    SweepRegions();
  }

  TimeNs Finish() {
    GiveUnclaimed();
    EndCalls(call_ ? std::max(call_->end, end_) : end_);
    EndRegionsAt(now_);
    return now_;
  }

 private:
  struct Call {
    Item item;
    TimeNs end = 0;
    size_t depth = 0;             // How many regions are around it.
    std::optional<Item> receive;  // That of an MPI_Sendrecv, which ends with it.
  };

  struct Region {
    Item item;
    bool ended = false;
  };

  bool IsPolling() const { return call_ && call_->item.event.Has(kFlagPollRun); }

  // A call is written after all that happened in it.
  bool IsInsideCall(const Event& event) const {
    return call_ && !IsPolling() && event.layer != Layer::kApplication &&
           event.position < call_->item.event.position;
  }

  void Instant(const Item& item) {
    Advance(item.event.time);
    canvas_.Instant(lane_, now_, item);
  }

  void GiveUnclaimed() {
    for (const Item& completion : unclaimed_) Instant(completion);
    unclaimed_.clear();
  }

  void AddCall(const Item& item) {
    Advance(item.event.time);
    if (IsPolling() && item.event.Has(kFlagPollRun)) return polls_.push_back(item);
    EndCalls(item.event.time);
    StartCall(item, item.event.time);
    GiveUnclaimed();
  }

  void StartCall(const Item& item, TimeNs start) {
    const TimeNs limit = item.event.Has(kFlagUnfinished) ? end_ : until_;
    call_ = {item, std::min(start + item.event.duration, limit), regions_.size()};
    canvas_.Enter(lane_, now_, item);
  }

  void EndCall() {
    const size_t depth = call_->depth;
    LeaveRegionsFrom(depth);
    if (call_->receive) canvas_.Instant(lane_, now_, *call_->receive);
    canvas_.Leave(lane_, now_, call_->item);
    call_.reset();
    ResumeRegionsFrom(depth);
    SweepRegions();
    if (polls_.empty()) return;
    StartCall(polls_.front(), now_);
    polls_.pop_front();
  }

  void Advance(TimeNs time) {
    while (call_ && call_->end < time) {
      now_ = std::max(now_, call_->end);
      EndCall();
    }
    now_ = std::max(now_, time);
  }

  void EndCalls(TimeNs time) {
    Advance(time);
    while (call_) EndCall();
  }

  void AddRegion(const Item& item) {
    const Event& event = item.event;
    Advance(event.time);
    if (call_ && (IsPolling() || call_->end <= now_)) EndCalls(now_);
    if (!event.Has(kFlagCompletion)) {
      if (regions_.size() == kDeepestRegion) return Instant(item);
      regions_.push_back({item});
      return canvas_.Enter(lane_, now_, item);
    }
    const auto begun = std::find_if(regions_.rbegin(), regions_.rend(), [&](const Region& open) {
      return !open.ended && open.item.event.key == event.key;
    });
    if (begun == regions_.rend() || event.Has(kFlagUntimed)) return Instant(item);
    begun->ended = true;
    SweepRegions();
  }

  // A region around the current call, ended by a callback, lasts until that call returns.
  void SweepRegions() {
    size_t first = call_ ? call_->depth : 0;
    while (first < regions_.size() && !regions_[first].ended) ++first;
    LeaveRegionsFrom(first);
    ResumeRegionsFrom(first);
  }

  void LeaveRegionsFrom(size_t first) {
    for (size_t i = regions_.size(); i-- > first;) canvas_.Leave(lane_, now_, regions_[i].item);
  }

  void ResumeRegionsFrom(size_t first) {
    const auto ended = std::remove_if(regions_.begin() + static_cast<ptrdiff_t>(first),
                                      regions_.end(), [](const Region& one) { return one.ended; });
    regions_.erase(ended, regions_.end());
    for (size_t i = first; i < regions_.size(); ++i) {
      regions_[i].item.continued = true;
      canvas_.Enter(lane_, now_, regions_[i].item);
    }
  }

  Canvas& canvas_;
  const Lane lane_;
  TimeNs now_;
  const TimeNs end_;  // Of the process, within the scope.
  const TimeNs until_;
  std::optional<Call> call_;
  std::deque<Item> polls_;       // Of the same run as `call_`.
  std::vector<Region> regions_;  // The open ones, outermost first.
  // An untimed test has the time of its return, and comes after the completions that it found.
  std::vector<Item> unclaimed_;
};

class Nester : public Sink {
 public:
  Nester(const Input& input, Canvas& canvas) : input_(input), canvas_(canvas) {}

  void BeginProcess(ProcessIndex process, analysis::TimeSpan span) override {
    process_ = &input_.job.processes[process];
    span_ = span;
    canvas_.BeginProcess(process, span);
  }

  void Add(const Item& item) override { NestOf({item.event.thread, item.event.tid}).Add(item); }

  void Add(const model::Gap& gap) override {
    if (MayHideEndsOfRegions(gap)) {
      for (auto& [slot, nest] : nests_) nest.EndRegionsAt(gap.start);
    }
    NestOf({gap.thread, TidOfSlot(*process_, gap.thread)}).Add(gap);
  }

  void EndProcess() override {
    TimeNs end = span_.end;
    for (auto& [slot, nest] : nests_) end = std::max(end, nest.Finish());
    nests_.clear();
    canvas_.EndProcess(end);
  }

  bool failed() const override { return canvas_.failed(); }

 private:
  Nest& NestOf(Lane lane) {
    if (lane.slot == 0) lane.tid = 0;
    return nests_.try_emplace(lane.slot, canvas_, lane, span_, input_.scope.until).first->second;
  }

  const Input& input_;
  Canvas& canvas_;
  const model::Process* process_ = nullptr;
  analysis::TimeSpan span_;
  std::map<uint16_t, Nest> nests_;
};

}  // namespace

Tally Draw(const Input& input, Canvas& canvas) {
  Nester nester(input, canvas);
  return Feed(input, nester);
}

}  // namespace uctrace::exports
