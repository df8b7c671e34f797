// Threads, the requests that they wait for, and their rings.
#include <algorithm>
#include <map>
#include <set>

#include "recorder/abi_application.h"
#include "recorder/packing.h"
#include "recorder/reader/decode_application.h"
#include "recorder/reader/decoder.h"
#include "recorder/reader/late_operations.h"

namespace uctrace::recorder {
namespace {

using abi::Table;
using model::Event;

// Indexes of Process::requests.
struct RequestIndex {
  std::map<uint64_t, std::vector<uint32_t>> by_waiter;
  std::multimap<uint64_t, uint32_t> by_handle;
  std::set<uint64_t> superseded;  // Handles.
};

RequestIndex DecodeRequests(Decoder& decoder) {
  RequestIndex index;
  std::vector<model::Request>& requests = decoder.process().requests;
  decoder.View<abi::RequestRow>(Table::kRequests)
      .ForEach<abi::RequestRow>([&](const abi::RequestRow& row, uint32_t /*thread*/) {
        if (!decoder.IsSteady(row.sequence)) return;
        const abi::RequestState state = decoder.Checked(row.state, abi::RequestState::kSuperseded);
        if (state == abi::RequestState::kSuperseded) index.superseded.insert(row.handle);
        if (state == abi::RequestState::kFree || state == abi::RequestState::kSuperseded) return;
        const bool active = state == abi::RequestState::kActive;
        const auto at = static_cast<uint32_t>(requests.size());
        if (row.waiter != 0 && active) index.by_waiter[row.waiter].push_back(at);
        if (row.handle != 0) index.by_handle.emplace(row.handle, at);
        requests.push_back(
            {.op = decoder.Op(row.op),
             .active = active,
             .cancelled = row.cancelled != 0 && active,
             .time = decoder.Time(row.time),
             .bytes = row.bytes,
             .site = decoder.Site(row.site),
             .call = row.call,
             .comm = row.comm,
             .peer = decoder.Peer(row.peer),
             .tag = row.tag,
             .number = row.number,
             .send_progress = decoder.Checked(abi::ProgressOf(row.send_state), SendProgress::kDone),
             .buffer = row.buffer});
      });
  return index;
}

// False if the thread has no list of handles.
bool TryJoinAwaited(Decoder& decoder, const RequestIndex& index, model::Thread& thread) {
  const Chunk* list = nullptr;
  for (const Chunk& chunk : decoder.snapshot().chunks) {
    if (chunk.header.table == Table::kAwaited && chunk.header.thread == thread.slot) list = &chunk;
  }
  if (list == nullptr || list->size() != thread.call->extra) return false;
  for (size_t at = 0; at < list->size(); ++at) {
    const auto handle = RowAt<uint64_t>(*list, at);
    const bool built_in = list->header.row_size == sizeof(uint32_t) && handle >> 30 == 1;
    if (built_in || std::ranges::count(decoder.snapshot().header.void_requests, handle) > 0)
      continue;
    const auto found = index.by_handle.find(handle);
    if (index.superseded.contains(handle) || found == index.by_handle.end()) {
      ++thread.untracked_requests;
    } else if (decoder.process().requests[found->second].active) {
      thread.awaited.push_back(found->second);
    }
  }
  std::ranges::sort(thread.awaited);
  return true;
}

std::optional<Event> EventOf(Decoder& decoder, const model::Thread& thread,
                             const abi::Record& record, uint16_t flags) {
  std::optional<Event> event = decoder.ToEvent(record);
  if (!event) return event;
  event->tid = thread.tid;
  event->thread = thread.slot;
  event->flags |= flags;
  if ((flags & kFlagUnfinished) != 0) {
    event->duration = std::max<model::DurationNs>(decoder.now() - event->time, 0);
  }
  return event;
}

void DecodeCall(Decoder& decoder, const abi::ThreadRow& row, model::Thread& thread) {
  const bool inside = (row.sequence & abi::kThreadInside) != 0;
  const uint16_t flags = inside ? kFlagUnfinished : 0;
  thread.call = EventOf(decoder, thread, abi::CallOf(row), flags);
  if (!thread.call) return;
  thread.inside = inside;
  thread.send_progress = decoder.Checked(abi::ProgressOf(row.send_state), SendProgress::kDone);
  if (decoder.process().op(thread.call->op).kind == OpKind::kSendReceive) {
    thread.receive = EventOf(decoder, thread, abi::ReceiveOf(row), flags | kFlagPart);
  }
}

void DecodePolls(Decoder& decoder, const abi::ThreadRow& row, model::Thread& thread) {
  thread.more_polls = row.poll_count > abi::kMaxPolls;
  for (uint32_t i = 0; i < std::min(row.poll_count, abi::kMaxPolls); ++i) {
    if (const auto poll = EventOf(decoder, thread, row.polls[i], kFlagPollRun)) {
      thread.polls.push_back(*poll);
    }
  }
}

// Marks stay on requests after their wait, so they mean something only during one.
bool WaitsForRequests(const model::Process& process, const model::Thread& thread) {
  const auto is_wait = [&](const Event& call) { return process.op(call.op).kind == OpKind::kWait; };
  return (thread.inside && thread.call && is_wait(*thread.call)) ||
         std::ranges::any_of(thread.polls, is_wait);
}

model::Thread DecodeThread(Decoder& decoder, const abi::ThreadRow& row, uint16_t slot,
                           RequestIndex& requests) {
  model::Thread thread{.slot = slot,
                       .tid = row.tid,
                       .ended = row.ended != 0,
                       .helper = row.helper != 0,
                       .left_time = decoder.Time(row.left_time),
                       .poll_time = decoder.Time(row.poll_time)};
  const bool call_steady = (row.sequence & abi::kThreadWriting) == 0;
  const bool polls_steady = (row.poll_sequence & 1) == 0;
  thread.busy = !call_steady || !polls_steady;
  thread.longest_wait = decoder.Duration(row.longest_wait);
  thread.longest_outside = decoder.Duration(row.longest_outside);
  if (call_steady) DecodeCall(decoder, row, thread);
  if (polls_steady) DecodePolls(decoder, row, thread);
  if (!WaitsForRequests(decoder.process(), thread)) return thread;
  if (thread.polls.empty() && TryJoinAwaited(decoder, requests, thread)) return thread;
  thread.awaited = std::move(requests.by_waiter[uint64_t{slot} << 32 | row.wait_mark]);
  thread.untracked_requests = row.untracked_requests;
  if (thread.polls.empty() && thread.awaited.empty() &&
      decoder.process().losses[Drop::kRequests] > 0) {
    thread.untracked_requests = std::max(thread.untracked_requests, 1U);
  }
  return thread;
}

// As one poll, which has been made so many times.
std::optional<Event> RetryLoopOf(Decoder& decoder, const abi::RetryLoop& loop,
                                 const model::Thread& thread) {
  constexpr model::DurationNs kLongestCall = 1'000'000'000;
  // A living thread's ring is read before its row.
  if (!loop.IsOpen(std::max(thread.records, loop.last_position))) return std::nullopt;
  std::optional<Event> receive = EventOf(decoder, thread, loop.receive, 0);
  if (!receive) return receive;
  // The loop may have ended a few records ago, in a wait of another kind.
  const model::TimeNs last = decoder.Time(loop.last_time);
  const auto turn = static_cast<model::DurationNs>((last - receive->time) / loop.turns);
  if (std::max(thread.poll_time, thread.left_time) - last > 3 * turn + kLongestCall ||
      (thread.inside && thread.polls.empty() && decoder.now() - thread.call->time > kLongestCall)) {
    return std::nullopt;
  }
  receive->flags = kFlagPollRun;
  receive->extra = loop.turns;
  return receive;
}

bool AreSameCall(const Event& a, const Event& b) {
  constexpr uint16_t kRole = kFlagCompletion | kFlagPart | kFlagPollRun;
  return a.call == b.call && a.site == b.site && a.op == b.op &&
         (a.flags & kRole) == (b.flags & kRole) && (!a.Has(kFlagPollRun) || a.time == b.time);
}

// The writer moves a call to its ring before it leaves it, so the ring may have it already.
void AppendOpenCalls(model::Thread& thread, std::vector<Event>& events, size_t first_record) {
  const size_t records = events.size() - first_record;
  uint64_t position = thread.records;
  const auto append = [&](Event& open) {
    open.position = position++;
    if (std::ranges::none_of(std::span(events).subspan(first_record, records),
                             [&](const Event& written) { return AreSameCall(written, open); })) {
      events.push_back(open);
    }
  };
  std::ranges::for_each(thread.polls, append);
  if (thread.inside && thread.call) append(*thread.call);
  if (thread.inside && thread.receive) append(*thread.receive);
}

// The records in the thread's ring that have the number of one of its open calls.
std::vector<Event> MayRepeatOpenCalls(Decoder& decoder, const model::Thread& thread) {
  const std::vector<Chunk>& chunks = decoder.snapshot().chunks;
  const auto ring = std::ranges::find_if(chunks, [&](const Chunk& chunk) {
    return chunk.header.table == Table::kRing && chunk.header.thread == thread.slot &&
           HasPlausibleRows(chunk, sizeof(abi::Record));
  });
  std::vector<Event> events;
  for (size_t index = 0, size = ring == chunks.end() ? 0 : ring->size(); index < size; ++index) {
    const auto record = RowAt<abi::Record>(*ring, index);
    if ((!thread.call || thread.call->call != record.call) &&
        std::ranges::count(thread.polls, record.call, &Event::call) == 0) {
      continue;
    }
    if (const std::optional<Event> event = decoder.ToEvent(record)) events.push_back(*event);
  }
  return events;
}

}  // namespace

void AppendRecords(Decoder& decoder, const Chunk& ring, int32_t tid, size_t newest) {
  if (abi::IsApplicationRing(ring.header)) return AppendApplicationRecords(decoder, ring);
  model::Process& process = decoder.process();
  const size_t first = process.events.size();
  const uint16_t slot = decoder.Slot(ring.header.thread);
  std::array<size_t, 256> seen{};  // By layer.
  // Backwards, because a change of thread names the writer of the records before it.
  for (size_t index = ring.size(); index-- > 0;) {
    const auto record = RowAt<abi::Record>(ring, index);
    if (record.op == 0) decoder.CountMalformed();
    std::optional<Event> event = decoder.ToEvent(record);
    if (!event) continue;
    if (process.op(event->op).kind == OpKind::kThreadChange) {
      tid = static_cast<int32_t>(event->extra);
    } else if (event->layer == Layer::kNone) {
      decoder.CountMalformed();
    } else if (seen[static_cast<uint8_t>(event->layer)]++ >= newest) {
      ++process.undecoded[event->layer];
    } else {
      event->position = ring.PositionOf(index);
      event->tid = tid;
      event->thread = slot;
      process.events.push_back(*event);
    }
  }
  std::reverse(process.events.begin() + static_cast<ptrdiff_t>(first), process.events.end());
}

std::vector<Event> OpenCalls(Decoder& decoder) {
  std::vector<Event> open;
  for (model::Thread& thread : decoder.process().threads) {
    if (!thread.inside && thread.polls.empty()) continue;
    std::vector<Event> events = MayRepeatOpenCalls(decoder, thread);
    const auto written = static_cast<ptrdiff_t>(events.size());
    AppendOpenCalls(thread, events, 0);
    open.insert(open.end(), events.begin() + written, events.end());
  }
  return open;
}

void DecodeThreads(Decoder& decoder, size_t newest) {
  model::Process& process = decoder.process();
  RequestIndex requests = DecodeRequests(decoder);
  std::map<uint32_t, model::Thread> threads;
  std::map<uint32_t, abi::RetryLoop> loops;
  decoder.View<abi::ThreadRow>(Table::kThread)
      .ForEach<abi::ThreadRow>([&](const abi::ThreadRow& row, uint32_t slot) {
        if (slot == 0 || slot > UINT16_MAX || threads.contains(slot)) {
          return decoder.CountMalformed();
        }
        threads[slot] = DecodeThread(decoder, row, static_cast<uint16_t>(slot), requests);
        loops[slot] = row.retries;
      });

  const bool with_events = decoder.snapshot().parts == Parts::kTablesAndRings;
  std::vector<const Chunk*> rings;
  size_t records = 0;
  for (const Chunk& chunk : decoder.snapshot().chunks) {
    if (chunk.header.table != Table::kRing) continue;
    if (HasPlausibleRows(chunk, sizeof(abi::Record))) {
      rings.push_back(&chunk);
      records += std::min(chunk.size(), newest);
    } else {
      decoder.CountMalformed();
    }
  }
  if (with_events) process.events.reserve(records + threads.size());
  for (const Chunk* ring : rings) {
    // A trace object is as small as the program wants it, and has its own counts.
    if (!abi::IsObjectRing(ring->header)) process.losses.overwritten += ring->first_position;
    const auto found = threads.find(ring->header.thread);
    model::Thread* thread = found != threads.end() ? &found->second : nullptr;
    const size_t first_record = process.events.size();
    if (with_events) AppendRecords(decoder, *ring, thread != nullptr ? thread->tid : 0, newest);
    // A slot's first ring is the one that its calls go to.
    if (thread == nullptr || thread->ring_capacity != 0) continue;
    thread->records = ring->header.used;
    thread->ring_capacity = std::max(ring->header.capacity, 1U);
    if (with_events) AppendOpenCalls(*thread, process.events, first_record);
  }
  for (auto& [slot, thread] : threads) {
    if (with_events && thread.ring_capacity == 0) {
      AppendOpenCalls(thread, process.events, process.events.size());
    }
    thread.retried = RetryLoopOf(decoder, loops[slot], thread);
    thread.retries_others = loops[slot].mixed != 0;
    process.threads.push_back(std::move(thread));
  }
  SortEvents(process.events);
  LateOperations().Attribute(process, process.events);
}

}  // namespace uctrace::recorder
