#include "export/perfetto/tracks.h"

#include <fmt/core.h>

#include <cmath>
#include <map>
#include <optional>
#include <unordered_set>
#include <utility>

#include "analysis/names.h"
#include "export/slices.h"
#include "model/text.h"

namespace uctrace::exports::perfetto {
namespace {

using model::TimeNs;
using enum Field;
using enum Mark::Type;

constexpr int32_t kFirstSpareId = 1 << 22;  // No Linux pid is as high.

// The others are the slice's place and name.
constexpr std::array kArguments = {
    kPeerRank, kBytes, kTag,       kComm,   kRoot,    kReduction, kCollectiveNumber,
    kSite,     kUcp,   kTransport, kDevice, kHandler, kMemory,    kGpu,
    kValue,    kText,  kCount,     kStatus, kFlags};

class Painter : public Canvas {
 public:
  Painter(const Input& input, Encoder& encoder)
      : input_(input),
        links_(input.job),
        encoder_(encoder),
        origin_(analysis::SpanOf(input.job).start) {}

  void BeginProcess(ProcessIndex index, analysis::TimeSpan span) override {
    process_ = &input_.job.processes[index];
    span_ = span;
    describer_.emplace(input_.job, links_, index);
    threads_.clear();
    gaps_.clear();
    counters_.clear();
    pid_is_a_tid_ = false;
    process_track_ = {.id = ++last_track_,
                      .pid = Claim(process_->dump.pid),
                      .order = static_cast<int32_t>(index),
                      .name = ProcessTitle(*process_),
                      .label = analysis::HostAndPid(*process_)};
    encoder_.Add(process_track_);
  }

  void Enter(Lane lane, TimeNs time, const Item& item) override {
    encoder_.Add(ThreadTrack(lane), MarkOf(kBegin, lane, time, item));
  }

  void Leave(Lane lane, TimeNs time, const Item& item) override {
    // An arrow points to where a slice begins, and a receive often begins before its send.
    if (item.end == MessageEnd::kReceive && item.message != 0) {
      encoder_.Add(ThreadTrack(lane), {.time = Since(time),
                                       .category = model::Name(Layer::kMpi),
                                       .name = "received",
                                       .flow_in = item.message});
    }
    encoder_.Add(ThreadTrack(lane), {.type = kEnd, .time = Since(time)});
  }

  void Instant(Lane lane, TimeNs time, const Item& item) override {
    Mark mark = MarkOf(kInstant, lane, time, item);
    if (item.end == MessageEnd::kReceive) mark.flow_in = item.message;
    encoder_.Add(ThreadTrack(lane), mark);
    const double value = model::ValueOf(item.event);
    if (item.op->kind != OpKind::kPoint || !std::isfinite(value)) return;
    Track& counter = counters_[item.event.key];
    if (counter.id == 0) counter = AddTrack(Track::Kind::kCounter, std::string(mark.name), 0, 0);
    encoder_.Add(counter, {.type = kCounter, .time = mark.time, .value = value});
  }

  // Gaps have a row of their own, since the thread's other rings may have gone on.
  void Gap(Lane lane, analysis::TimeSpan span, const model::Gap& gap) override {
    auto& [track, end] = gaps_[lane.slot];
    if (track.id == 0) {
      track =
          AddTrack(Track::Kind::kThread, "gaps of " + NameOf(lane), Claim(0), 2 * lane.slot + 1);
    }
    const Fields& fields = describer_->Describe(gap);
    const std::array<Argument, 2> arguments = {
        {{"cause", fields[kText]}, {"missing_records", fields[kCount]}}};
    end = std::max(end, Since(span.start));
    encoder_.Add(track, {kBegin, end, "gap", "not kept", arguments});
    end = std::max(end, Since(span.end));
    encoder_.Add(track, {kEnd, end});
  }

  void EndProcess(TimeNs time) override {
    const std::optional<model::Death>& death = process_->dump.death;
    if (!death || death->exit_code == 0) return;
    if (death->time < span_.start || death->time > span_.end) return;
    const std::string text = model::DeathText(*death);
    encoder_.Add(process_track_, {kInstant, Since(time), "process", text});
  }

  bool failed() const override { return encoder_.failed(); }

 private:
  uint64_t Since(TimeNs time) const {
    return time > origin_ ? static_cast<uint64_t>(time) - static_cast<uint64_t>(origin_) : 0;
  }

  // Perfetto takes a trace for that of one machine.
  int32_t Claim(int32_t id) {
    return id > 0 && id < kFirstSpareId && claimed_.insert(id).second ? id : spare_id_++;
  }

  static std::string NameOf(Lane lane) {
    return lane.slot == 0 ? "annotations" : fmt::format("thread {}", lane.tid);
  }

  Track AddTrack(Track::Kind kind, std::string name, int32_t tid, int32_t order) {
    Track track = {kind, ++last_track_, process_track_.id, process_track_.pid,
                   tid,  order,         std::move(name)};
    encoder_.Add(track);
    return track;
  }

  const Track& ThreadTrack(Lane lane) {
    Track& track = threads_[lane.slot];
    if (track.id != 0) return track;
    const bool is_main = lane.tid == process_->own_pid && !std::exchange(pid_is_a_tid_, true);
    const int32_t tid = is_main ? process_track_.pid : Claim(lane.tid);
    // Perfetto shows the id behind the name.
    std::string name = tid == lane.tid ? "thread" : NameOf(lane);
    return track = AddTrack(Track::Kind::kThread, std::move(name), tid, 2 * lane.slot);
  }

  // It holds until the next one is made.
  Mark MarkOf(Mark::Type type, Lane lane, TimeNs time, const Item& item) {
    const Fields& fields = describer_->Describe(item);
    arguments_.clear();
    const auto add = [&](Field field) {
      if (fields[field].index() != 0) {
        arguments_.push_back({Name(field), fields[field], field != kText});
      }
    };
    for (const Field field : kArguments) add(field);
    if (!item.IsCall()) add(kCall);
    if (item.event.Has(kFlagPollRun) || item.event.Has(kFlagCompletion) ||
        model::IsOtherLayer(item.event.layer))
      add(kDuration);
    if (item.event.tid != lane.tid) add(kTid);
    if (item.continued) arguments_.push_back({"continued", int64_t{1}});
    return {.type = type,
            .time = Since(time),
            .category = model::LayerName(*item.op),
            .name = describer_->Title(item),
            .arguments = arguments_,
            .flow_out = item.end == MessageEnd::kSend ? item.message : 0};
  }

  const Input& input_;
  const analysis::Links links_;
  Encoder& encoder_;
  const TimeNs origin_;
  uint64_t last_track_ = 0;
  std::unordered_set<int32_t> claimed_;
  int32_t spare_id_ = kFirstSpareId;
  std::vector<Argument> arguments_;

  const model::Process* process_ = nullptr;
  analysis::TimeSpan span_;
  std::optional<Describer> describer_;
  Track process_track_;
  bool pid_is_a_tid_ = false;
  std::map<uint16_t, Track> threads_;                    // By slot.
  std::map<uint16_t, std::pair<Track, uint64_t>> gaps_;  // With the end of the last one.
  std::map<model::LabelId, Track> counters_;
};

}  // namespace

Tally Encode(const Input& input, Encoder& encoder) {
  Painter painter(input, encoder);
  return Draw(input, painter);
}

}  // namespace uctrace::exports::perfetto
