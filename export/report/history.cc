#include "export/report/history.h"

#include <algorithm>
#include <bit>

#include "analysis/link/messages.h"

namespace uctrace::exports::report {
namespace {

using analysis::ProcessIndex;
using model::Event;

constexpr size_t kLeastSeries = 512;  // Before peers are merged.
constexpr size_t kMostGaps = 4096;    // Further ones lengthen their thread's last.
constexpr size_t kMostHeld = 4096;
constexpr size_t kTextBytesPerRow = 16;

// The calls tell more than the operations below them, so they get most of the room.
DetailPlan Share(DetailPlan plan, double share, bool all_fit) {
  if (!all_fit) plan.singles = static_cast<size_t>(static_cast<double>(plan.singles) * share);
  plan.sums = static_cast<size_t>(static_cast<double>(plan.sums) * share);
  return plan;
}

class HistoryReader {
 public:
  HistoryReader(const Setting& setting, analysis::EventSource& source, ProcessIndex index,
                const DetailPlan& plan, ProcessData& data)
      : setting_(setting),
        index_(index),
        process_(setting.job.processes[index]),
        data_(data),
        most_series_(std::max(kLeastSeries, plan.sums / 4)),
        text_room_(plan.singles * kTextBytesPerRow),
        all_fit_(MostEventsOf(setting, source, index) <= plan.singles),
        calls_(Share(plan, process_.traffic.empty() ? 1 : 0.6, all_fit_), data.series),
        operations_(Share(plan, 0.4, all_fit_), data.series),
        namer_(setting.job, source, index),
        protocols_(setting.job, setting.links, index,
                   [this](const analysis::Transmission& each) { AddTransmission(each); }) {}

  void Take(std::span<const Event> events, std::span<const model::Gap> gaps) {
    for (const model::Gap& gap : gaps) AddGap(gap);
    data_.events += events.size();
    for (const Event& event : events) {
      const std::optional<analysis::MessageId> message = namer_.Name(event);
      protocols_.Add(event);
      if (event.layer == Layer::kMpi) {
        AddMpi(event, message ? DigestOf(*message) : 0);
      } else if (event.layer == Layer::kApplication) {
        AddAnnotation(event);
      } else if (model::IsOtherLayer(event.layer)) {
        AddOther(event);
      } else {
        AddUcx(event);
      }
    }
  }

  void Finish() {
    protocols_.Finish();
    for (const model::Thread& thread : process_.threads) {
      Release(StateOf(thread.slot), setting_.Relative(thread.poll_time));
    }
    for (ThreadState& state : threads_) Release(state, 0);
    AddOpenRegions();
    data_.summarised = calls_.Finish(data_.rows) + operations_.Finish(data_.rows);
    std::ranges::stable_sort(data_.rows, {}, [&](const Row& row) {
      return std::tuple(row.start, data_.series[row.series].kind,
                        (row.flags & kSummary) != 0 ? row.series : 0);
    });
    data_.rows.shrink_to_fit();
  }

 private:
  // A call and its parts, or a run of polls, are held until the next call shows what they issued.
  struct ThreadState {
    std::vector<std::pair<Series, Row>> held;
    uint32_t call = 0;
    RouteId route = 0;
    bool transmitted = false;
    int32_t tid = 0;
    std::optional<size_t> gap;  // Its newest.
  };

  ThreadState& StateOf(uint16_t thread) {
    if (thread >= threads_.size()) threads_.resize(thread + 1);
    return threads_[thread];
  }

  void AddGap(const model::Gap& gap) {
    namer_.Skip(gap);
    ThreadState& state = StateOf(gap.thread);
    if (data_.gaps.size() >= kMostGaps && state.gap) {
      Gap& last = data_.gaps[*state.gap];
      last.gap.records += gap.records;
      last.calls_end = last.gap.end = std::max(last.gap.end, gap.end);
      return;
    }
    state.gap = data_.gaps.size();
    data_.gaps.push_back({gap, gap.end});
  }

  Series SeriesOf(Kind kind, const Event& event) {
    if (ThreadState& state = StateOf(event.thread); state.tid != event.tid) {
      data_.tids[event.thread] = state.tid = event.tid;
    }
    Series series = {.kind = kind,
                     .thread = event.thread,
                     .op = event.op,
                     .call = process_.sites[event.site].op};
    if (event.memory != MemoryKind::kHost) {
      series.place = analysis::PlaceIn(process_, event.memory, event.gpu);
    }
    if (event.Has(kFlagCompletion)) series.flags |= kCompletion;
    if (event.Has(kFlagOriginUnknown)) series.flags |= kCauseUnknown;
    return series;
  }

  Row RowOf(const Event& event) const {
    const bool sized = event.bytes != kUnknownBytes;
    Row row = {.start = setting_.Relative(event.time), .bytes = sized ? event.bytes : 0};
    row.time = row.span = std::clamp<int64_t>(event.duration, 0, kLargest - row.start);
    row.flags = (sized ? 0 : kUnsized) | (event.Has(kFlagUnfinished) ? kUnfinished : 0) |
                (event.Has(kFlagUntimed) ? kUntimed : 0) |
                ((model::IsUcx(event.layer) ? event.status < 0 : event.status != 0) ? kFailed : 0);
    return row;
  }

  void Keep(DetailKeeper& keeper, Series series, Row row) {
    if ((series.flags & kTransmits) != 0) {
      series.size_class = (row.flags & kUnsized) != 0 ? kUnknownSize : std::bit_width(row.bytes);
    }
    std::optional<uint32_t> id = data_.series.Find(series);
    if (!id && series.peer != kNobody && data_.series.size() >= most_series_) {
      series.peer = kNobody;
      series.far_interface = nullptr;
      data_.merged_peers = true;
    }
    row.series = id ? *id : data_.series.Intern(series);
    if ((series.flags & kTransmits) != 0 && (row.flags & kUnsized) == 0) {
      SeriesSums& sums = data_.series.sums(row.series);
      sums.smallest = std::min(sums.smallest, row.bytes);
      sums.largest = std::max(sums.largest, row.bytes);
    }
    keeper.Add(row);
  }

  void Release(ThreadState& state, int64_t now) {
    for (auto& [series, row] : state.held) {
      series.route = state.route;
      // Without UCX below it, the MPI call is all that is known of a message.
      if ((series.flags & kSends) != 0 && !state.transmitted) series.flags |= kTransmits;
      if ((series.flags & kPolls) != 0 && row.count > 1) {
        row.span = std::max(row.span, now - row.start);
      }
      Keep(calls_, series, row);
    }
    state.held.clear();
    state.route = 0;
    state.transmitted = false;
  }

  void AddMpi(const Event& event, uint64_t message) {
    const model::Op& op = process_.op(event.op);
    const bool is_part = event.Has(kFlagPart) || event.Has(kFlagCompletion);
    const bool polls = event.Has(kFlagPollRun);
    Series series = SeriesOf(is_part ? Kind::kPart : Kind::kCall, event);
    series.site = event.site;
    series.call = series.call != 0 ? series.call : event.op;
    series.category = event.Has(kFlagUnfinished) ? Category::kStuck : CategoryOf(op);
    Row row = RowOf(event);
    row.number = event.extra;
    row.peer = event.peer;
    row.tag = event.tag;
    row.comm = event.comm;
    if (model::BeginsASend(op, event) && event.peer != kNullPeer) {
      series.flags |= kSends;
      series.peer = setting_.ActorOfRank(event.peer);
      setting_.ResolveFarEnd(index_, event.peer, series);
      row.message = message;
    } else if (model::EndsAReceive(op, event)) {
      row.flags |= kReceives;
      row.message = message;
    }
    if (op.kind != OpKind::kCollective && op.kind != OpKind::kWait) row.number = 0;
    if (polls) {
      series.flags |= kPolls;
      row.count = event.extra;
      row.number = 0;
    }
    if (is_part) row.time = 0;

    ThreadState& state = StateOf(event.thread);
    if (event.Has(kFlagCompletion)) return Keep(calls_, series, row);
    const bool was_polling = !state.held.empty() && (state.held[0].first.flags & kPolls) != 0;
    if ((polls ? !was_polling : event.call != state.call || was_polling) ||
        state.held.size() >= kMostHeld) {
      Release(state, row.start);
    }
    state.call = event.call;
    state.held.emplace_back(series, row);
    if (state.gap && !polls) {
      Gap& gap = data_.gaps[*state.gap];
      if (event.time >= gap.gap.start) gap.calls_end = std::min(gap.calls_end, event.time);
    }
  }

  void AddUcx(const Event& event) {
    ThreadState& state = StateOf(event.thread);
    if (analysis::IsTransmission(process_.op(event.op), event)) {
      state.transmitted = true;
      return;  // It comes back with its protocol.
    }
    Series series = SeriesOf(Kind::kUcp, event);
    Row row = RowOf(event);
    row.time = row.span = 0;
    row.number = event.ucp;
    if (event.layer == Layer::kUct) {
      const Series common = series;
      series = setting_.OfOperation(index_, event.endpoint, event.op, common.place, data_.series);
      series.flags |= common.flags;
      series.thread = common.thread;
      series.call = common.call;
      if (process_.op(event.op).kind == OpKind::kActiveMessage) {
        series.key = static_cast<int32_t>(event.key & 0xff);
      }
      row.number = event.extra;
      if (event.status < 0) row.count = row.bytes = 0;  // As in the totals.
      if (!event.Has(kFlagCompletion) && !state.held.empty()) {
        state.route = data_.series.Extend(state.route, data_.series.routes()[series.route][0]);
      }
    }
    if (!event.Has(kFlagInProgress) && !event.Has(kFlagCompletion)) row.number = 0;
    Keep(operations_, series, row);
  }

  void AddOther(const Event& event) {
    Series series = SeriesOf(Kind::kOther, event);
    series.site = event.site;
    Row row = RowOf(event);
    row.peer = event.peer;
    Keep(calls_, series, row);
  }

  void AddTransmission(const analysis::Transmission& transmission) {
    const Event& send = transmission.send;
    Series series = SeriesOf(Kind::kUcp, send);
    series.flags |= kTransmits;
    series.protocol = transmission.protocol;
    series.route = data_.series.Extend(0, transmission.path);
    // In a rendezvous it may be the receiver that moves the call's data.
    if (ThreadState& state = StateOf(send.thread);
        !state.held.empty() && state.call == send.call && transmission.path.interface != nullptr) {
      state.route = data_.series.Extend(state.route, transmission.path);
    }
    Row row = RowOf(send);
    row.time = row.span = 0;
    row.number = send.Has(kFlagInProgress) ? send.ucp : 0;
    if (const auto peer = setting_.links.UcpPeer(index_, send.endpoint)) {
      row.peer = std::max(setting_.job.processes[*peer].rank, kNoPeer);
    }
    Keep(operations_, series, row);
  }

  void AddAnnotation(const Event& event) {
    const OpKind kind = process_.op(event.op).kind;
    Series series = SeriesOf(Kind::kPoint, event);
    series.flags = series.call = 0;
    series.key = static_cast<int32_t>(event.key);
    Row row = RowOf(event);
    row.bytes = row.time = row.span = 0;
    if (kind == OpKind::kRegion) {
      // Its end tells all, unless it never had a beginning.
      if (!event.Has(kFlagCompletion) || event.Has(kFlagUntimed)) return;
      series.kind = Kind::kRegion;
      row.time = row.span = std::clamp<int64_t>(event.duration, 0, row.start);
      row.start -= row.span;
    } else if (kind == OpKind::kPoint) {
      row.number = event.extra;
    } else {
      series.kind = Kind::kRecord;
      if (event.extra < process_.texts.size()) row.number = KeepText(process_.texts[event.extra]);
    }
    Keep(calls_, series, row);
  }

  uint64_t KeepText(const std::string& text) {
    if (text.size() >= text_room_) return 0;
    text_room_ -= text.size() + 1;
    data_.texts.push_back(text);
    return data_.texts.size() - 1;
  }

  void AddOpenRegions() {
    const int64_t end = setting_.Relative(EndOf(process_));
    for (const model::LabelTotal& total : process_.label_totals) {
      if (total.kind != OpKind::kRegion || total.open == 0) continue;
      const int64_t start = std::min(setting_.Relative(total.open_since), end);
      Keep(
          calls_,
          {.kind = Kind::kRegion, .thread = total.thread, .key = static_cast<int32_t>(total.label)},
          {.start = start, .span = end - start, .time = end - start, .flags = kUnfinished});
    }
  }

  const Setting& setting_;
  const ProcessIndex index_;
  const model::Process& process_;
  ProcessData& data_;
  const size_t most_series_;
  size_t text_room_;
  const bool all_fit_;
  DetailKeeper calls_;
  DetailKeeper operations_;
  analysis::MessageNamer namer_;
  analysis::ProtocolTracker protocols_;
  std::deque<ThreadState> threads_;  // By slot. Growing it moves none.
};

}  // namespace

uint64_t MostEventsOf(const Setting& setting, const analysis::EventSource& source,
                      ProcessIndex index) {
  const model::Process& process = setting.job.processes[index];
  uint64_t events = source.Size(index);
  if (process.dump.trace) return events;
  // Without a trace, that counts only the rings of MPI and UCX.
  for (const model::LabelTotal& total : process.label_totals) events += total.count;
  for (const model::TraceObject& object : process.objects) {
    events += std::min(object.records, object.capacity);
  }
  return events;
}

void AddHistory(const Setting& setting, analysis::EventSource& source, ProcessIndex index,
                const DetailPlan& plan, const std::function<void(uint64_t)>& advance,
                ProcessData& data) {
  HistoryReader reader(setting, source, index, plan, data);
  source.Read(index, [&](std::span<const Event> events, std::span<const model::Gap> gaps) {
    reader.Take(events, gaps);
    advance(events.size());
  });
  reader.Finish();
}

}  // namespace uctrace::exports::report
