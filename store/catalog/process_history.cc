// A record is written when its call ends, and shown when it began. But each block says when its
// earliest record began, so the blocks are decoded in that order, and an event is given out once
// no block that is left can hold an earlier one.
#include "store/catalog/process_history.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <optional>
#include <queue>

#include "model/text.h"
#include "recorder/abi_application.h"
#include "recorder/reader/decoder.h"
#include "recorder/reader/late_operations.h"
#include "store/catalog/undecoded.h"
#include "store/format/layout.h"
#include "store/format/unfinished_calls.h"
#include "store/trace/codec.h"
#include "store/trace/ring_history.h"

namespace uctrace::store {
namespace {

namespace fs = std::filesystem;
using model::Event;
using model::Gap;
using model::GapCause;
using model::TimeNs;

constexpr TimeNs kNever = std::numeric_limits<TimeNs>::max();
// Beyond these, order gives way to memory. Only made-up times come near them.
constexpr size_t kMostPendingPerRing = 8 * kMostBlockRecords;
constexpr size_t kMostPending = size_t{1} << 22;

struct Unread {
  TimeNs earliest;
  uint32_t ring;
  uint32_t block;
  bool split;  // Its events before `earliest` were taken already.

  auto operator<=>(const Unread&) const = default;
};

GapCause CauseOfTheLastGap(const std::optional<model::TraceSummary>& trace) {
  if (!trace) return GapCause::kWrapped;
  return trace->at_limit ? GapCause::kSizeLimit : GapCause::kOutrun;
}

// The order of all events rests on this.
bool BeginsAsItSays(const recorder::Chunk& rows, const BlockHeader& header) {
  for (size_t index = 0, size = rows.size(); index < size; ++index) {
    if (recorder::RowAt<uint64_t>(rows, index) < header.earliest) return false;
  }
  return true;
}
static_assert(offsetof(abi::Record, time) == 0);

}  // namespace

class ProcessHistory::Reader {
 public:
  Status Open(const fs::path& directory, Company company, int32_t first_rank) {
    Result<model::Process> loaded = LoadUndecoded(directory, first_rank, snapshot_, problems_);
    if (!loaded) return loaded.error();
    process_ = std::move(*loaded);
    decoder_.emplace(snapshot_, process_);
    keeps_file_ = company == Company::kAlone;
    open_calls_ = recorder::OpenCalls(*decoder_);
    for (Event& call : open_calls_) EndAtDeath(process_, call);
    AddRings();
    if (!keeps_file_) std::ranges::for_each(rings_, &RingHistory::Pack);
    for (const RingHistory& ring : rings_) AddGaps(ring);
    Seek(0, kNever);
    return Ok{};
  }

  HistoryOutline Outline() const {
    HistoryOutline outline;
    const auto add = [&](TimeNs first, TimeNs last, uint64_t records) {
      outline.first = outline.stretches.empty() ? first : std::min(outline.first, first);
      outline.last = std::max(outline.last, last);
      outline.stretches.push_back({first, records});
    };
    for (const RingHistory& ring : rings_) {
      for (const RingHistory::Block& block : ring.blocks()) {
        add(Time(block.header.earliest), Time(block.header.latest), block.wanted);
      }
    }
    for (const Event& call : open_calls_) add(call.time, call.time, 1);
    for (const auto& [due, gap] : gaps_) outline.gaps.push_back(gap);
    return outline;
  }

  void Seek(TimeNs since, TimeNs until) {
    unread_ = {};
    late_ = {};
    first_unread_.assign(rings_.size(), UINT32_MAX);
    for (uint32_t ring = 0; ring < rings_.size(); ++ring) {
      const std::vector<RingHistory::Block>& blocks = rings_[ring].blocks();
      for (uint32_t block = 0; block < blocks.size(); ++block) {
        const TimeNs earliest = Time(blocks[block].header.earliest);
        if (earliest > until || Time(blocks[block].header.latest) < since) continue;
        unread_.push({earliest, ring, block, false});
        first_unread_[ring] = std::min(first_unread_[ring], block);
      }
    }
    untold_ = gaps_;
    std::erase_if(untold_,
                  [&](auto& one) { return one.second.end < since || one.second.start > until; });
    process_.events = open_calls_;
    process_.texts.resize(1);
    recorder::SortEvents(process_.events);
  }

  bool Next(HistoryPiece& piece) {
    std::vector<Event>& pending = process_.events;
    const size_t most = std::min(kMostPending, kMostPendingPerRing * rings_.size());
    const auto is_ready = [&] { return !pending.empty() && pending.front().time < Horizon(); };
    while (!unread_.empty() && !is_ready() && pending.size() < most) {
      // Doubled, so that what stays behind is not sorted again for each block.
      for (const size_t had = pending.size(); !unread_.empty() && pending.size() <= 2 * had;) {
        DecodeEarliest();
      }
      recorder::SortEvents(pending);
    }
    if (!keeps_file_) file_.reset();

    piece.gaps.clear();
    const TimeNs next = pending.empty() ? kNever : pending.front().time;
    for (; !untold_.empty() && untold_.begin()->first <= next; untold_.erase(untold_.begin())) {
      piece.gaps.push_back(untold_.begin()->second);
    }
    const TimeNs end = std::min(is_ready() ? Horizon() : kNever,
                                untold_.empty() ? kNever : untold_.begin()->first);
    const auto later = std::ranges::lower_bound(pending, end, {}, &Event::time);
    piece.events.assign(later, pending.end());
    pending.erase(later, pending.end());
    piece.events.swap(pending);
    if (!keeps_file_) pending.shrink_to_fit();
    late_.Attribute(process_, piece.events);
    SplitTexts(piece);
    return !piece.events.empty() || !piece.gaps.empty();
  }

  std::vector<model::Problem> TakeProblems() {
    if (const uint64_t count = std::exchange(malformed_, 0)) {
      AddProblem(model::CountText(count, "record") + " made no sense");
    }
    return std::exchange(problems_, {});
  }

 private:
  TimeNs Time(uint64_t ticks) const { return decoder_->Time(ticks); }
  TimeNs Horizon() const { return unread_.empty() ? kNever : unread_.top().earliest; }

  void AddProblem(const std::string& message) {
    if (std::ranges::count(problems_, message, &model::Problem::message) != 0) return;
    problems_.push_back({process_.dump.directory, message, process_.rank});
  }

  void AddDamage(const Error& cause) {
    AddProblem(Within(kTraceFile, cause).message + "; some of its records are missing");
  }

  Status OpenFile() {
    if (file_) return Ok{};
    Result<File> file = File::OpenToRead(fs::path(process_.dump.directory) / kTraceFile);
    if (!file) return file.error();
    file_.emplace(std::move(*file));
    return Ok{};
  }

  TraceIndex ReadIndex() {
    const uint64_t bytes = process_.dump.trace ? process_.dump.trace->bytes : 0;
    if (bytes == 0) return {};
    if (const Status opened = OpenFile(); !opened) {
      AddDamage(opened.error());
      return {.end_of_damage = bytes};
    }
    TraceIndex index = ReadTraceIndex(*file_, bytes, process_.start_time);
    if (file_->size() < bytes) {
      AddDamage({fmt::format("truncated: it has {} of {} bytes", file_->size(), bytes)});
    } else if (index.unreadable_bytes > 0) {
      AddDamage({fmt::format("corrupt: {} bytes belong to no block", index.unreadable_bytes)});
    }
    if (!keeps_file_) file_.reset();
    return index;
  }

  void AddRings() {
    TraceIndex index = ReadIndex();
    const auto ring_of = [](const BlockPlace& block) { return block.header.ring; };
    std::ranges::stable_sort(index.blocks, {}, ring_of);
    const TraceEnding ending{CauseOfTheLastGap(process_.dump.trace), index.end_of_damage};
    uint32_t number = 0;
    for (recorder::Chunk& chunk : snapshot_.chunks) {
      if (chunk.header.table != abi::Table::kRing) continue;
      const auto traced = std::ranges::equal_range(index.blocks, number++, {}, ring_of);
      if (!recorder::HasPlausibleRows(chunk, sizeof(abi::Record))) continue;
      const auto thread =
          std::ranges::find(process_.threads, chunk.header.thread, &model::Thread::slot);
      rings_.emplace_back(std::move(chunk), std::span(traced.begin(), traced.end()), ending,
                          *process_.ops, thread != process_.threads.end() ? thread->tid : 0);
    }
  }

  // A gap is due when the earliest of the events that were written after it began.
  void AddGaps(const RingHistory& ring) {
    const auto slot = static_cast<uint16_t>(ring.header().thread);
    TimeNs due = kNever;
    for (const Event& call : open_calls_)
      due = call.thread == slot ? std::min(due, call.time) : due;
    size_t block = ring.blocks().size();
    for (size_t index = ring.holes().size(); index-- > 0;) {
      const RingHistory::Hole& hole = ring.holes()[index];
      // The application has asked for only its newest records.
      if (hole.cause == GapCause::kWrapped && abi::IsObjectRing(ring.header())) continue;
      for (; block > hole.next_block; --block) {
        due = std::min(due, Time(ring.blocks()[block - 1].header.earliest));
      }
      const TimeNs start = hole.start != 0 ? Time(hole.start) : process_.start_time;
      const TimeNs end = std::max(start, hole.end != 0 ? Time(hole.end) : process_.dump.time);
      // Before those that are due at the same time, which lie later in the ring.
      gaps_.emplace_hint(gaps_.lower_bound(due), due,
                         Gap{hole.cause, slot, hole.position, hole.records, start, end});
    }
  }

  // Returns whether its events were added to the pending ones. A gap that is found only now comes
  // after the long calls that began before it, though they were written later.
  bool TryDecode(const RingHistory& ring, const RingHistory::Block& block) {
    thread_local recorder::Chunk rows;
    Status read = block.in_file ? OpenFile() : Ok{};
    if (read) read = ring.Read(block, file_ ? &*file_ : nullptr, rows);
    if (read && block.in_file && !BeginsAsItSays(rows, block.header)) {
      read = Error{"corrupt: a block has records from before its time"};
    }
    if (!read) {
      AddDamage(read.error());
      const BlockHeader& header = block.header;
      untold_.emplace(Time(header.earliest),
                      Gap{GapCause::kDamaged, static_cast<uint16_t>(ring.header().thread),
                          header.position, block.wanted, Time(header.first_written),
                          Time(std::max(header.first_written, header.last_written))});
      return false;
    }
    const model::Losses& losses = process_.losses;
    const uint64_t malformed = losses.malformed + losses[Drop::kAnnotations];
    recorder::AppendRecords(*decoder_, rows, block.tid);
    malformed_ += losses.malformed + losses[Drop::kAnnotations] - malformed;
    return true;
  }

  // Of a block far ahead, which holds the end of a long call, only such calls are taken for now.
  void DecodeEarliest() {
    const Unread next = unread_.top();
    unread_.pop();
    const RingHistory::Block& block = rings_[next.ring].blocks()[next.block];
    uint32_t& first_unread = first_unread_[next.ring];
    const bool ahead = !next.split && next.block > first_unread;
    if (!ahead) first_unread = std::max(first_unread, next.block + 1);
    std::vector<Event>& pending = process_.events;
    const auto had = static_cast<ptrdiff_t>(pending.size());
    if (!TryDecode(rings_[next.ring], block) || (!ahead && !next.split)) return;
    const TimeNs cut = ahead ? Time(block.header.first_written) : next.earliest;
    const auto is_for_another_time = [&](const Event& event) {
      return (event.time < cut) != ahead;
    };
    pending.erase(std::remove_if(pending.begin() + had, pending.end(), is_for_another_time),
                  pending.end());
    if (ahead) unread_.push({cut, next.ring, next.block, true});
  }

  // Between the piece and the events that stay behind.
  void SplitTexts(HistoryPiece& piece) {
    piece.texts.resize(1);
    if (process_.texts.size() == 1) return;
    std::vector<std::string> all = std::exchange(process_.texts, std::vector<std::string>(1));
    const auto take = [&](std::vector<Event>& events, std::vector<std::string>& texts) {
      for (Event& event : events) {
        if (process_.op(event.op).kind != OpKind::kObjectRecord || event.extra >= all.size())
          continue;
        texts.push_back(std::move(all[std::exchange(event.extra, texts.size())]));
      }
    };
    take(piece.events, piece.texts);
    take(process_.events, process_.texts);
  }

  recorder::Snapshot snapshot_{};
  model::Process process_;  // Its events are those that are decoded and not yet given out.
  std::optional<recorder::Decoder> decoder_;
  std::optional<File> file_;
  bool keeps_file_ = true;
  std::vector<RingHistory> rings_;
  std::vector<Event> open_calls_;
  std::multimap<TimeNs, Gap> gaps_;  // By when they are due.
  std::vector<model::Problem> problems_;
  uint64_t malformed_ = 0;

  // Since the last Seek.
  std::priority_queue<Unread, std::vector<Unread>, std::greater<>> unread_;
  std::vector<uint32_t> first_unread_;  // By ring.
  std::multimap<TimeNs, Gap> untold_;
  recorder::LateOperations late_;
};

Result<ProcessHistory> ProcessHistory::Open(const fs::path& directory, Company company,
                                            int32_t first_rank) try {
  auto reader = std::make_unique<Reader>();
  if (const Status opened = reader->Open(directory, company, first_rank); !opened)
    return opened.error();
  return ProcessHistory(std::move(reader));
} catch (const std::bad_alloc&) {
  return Error{"not enough memory to read it", ErrorCode::kNoMemory};
}

ProcessHistory::ProcessHistory(std::unique_ptr<Reader> reader) : reader_(std::move(reader)) {}
ProcessHistory::ProcessHistory(ProcessHistory&&) noexcept = default;
ProcessHistory::~ProcessHistory() = default;

HistoryOutline ProcessHistory::Outline() const { return reader_->Outline(); }
void ProcessHistory::Seek(TimeNs since, TimeNs until) { reader_->Seek(since, until); }
bool ProcessHistory::Next(HistoryPiece& piece) { return reader_->Next(piece); }
std::vector<model::Problem> ProcessHistory::TakeProblems() { return reader_->TakeProblems(); }

}  // namespace uctrace::store
