#include "agent/layers/mpi/starts.h"

#include "agent/layers/mpi/gpu_buffers.h"

namespace uctrace::agent::mpi {
namespace {

// Returns RequestRow::number.
[[gnu::noinline]] uint64_t CountUnusualStart(Thread& thread, const Request& request) {
  const abi::Record part = RecordOf(request, kFlagPart);
  const OpKind kind = request.kind();
  ThreadState& state = StateOf(thread);
  if (kind == OpKind::kReceive) return CountPosted(state.channels.Of(part.mpi));
  if (kind == OpKind::kSend) {
    const uint64_t number = CountSend(state.channels.Of(part.mpi), thread.row->packed_call,
                                      part.bytes, request.row.signature);
    if (IsOnCuda(part)) CountGpuSend(state, part, number);
    return number;
  }
  if (IsOnCuda(part)) CountGpuCall(state, part);
  const bool repeats = kind == OpKind::kCollective && request.comm != nullptr;
  return repeats ? CountRepetition(*request.comm, thread.LastCall()) : 0;
}

[[gnu::always_inline]] inline void Activate(Thread& thread, Request& request) {
  const abi::RingRecord& start = thread.row->packed_call;
  abi::LiveRequest& row = request.row;
  if (!Likely(row.cancelled == 0) && request.has_row())
    row.ending = EndingOf(kOps[abi::OpOf(row.call)]);
  Channel& guess = IsSoleThread(&thread) ? *request.channel : no_channel;
  Channel* channel =
      Likely(row.ending != kEndsOtherwise)
          ? StateOf(thread).channels.Find(abi::PartnerOf(row.call), row.call.tag, guess)
          : nullptr;
  if (Likely(channel != nullptr)) request.channel = channel;
  const uint64_t number = !Likely(channel != nullptr) ? CountUnusualStart(thread, request)
                          : row.ending == kEndsAsReceive
                              ? CountPosted(*channel)
                              : CountSend(*channel, start, abi::BytesIn(row.call), row.signature);
  const recorder::ScopedChange change(row.sequence);
  thread.ring.Write([&](abi::RingRecord & record) __attribute__((always_inline)) {
    abi::CopyWithFlags(record, row.call, kFlagPart | kFlagInProgress);
    record.time = row.call.time = start.time;
    record.site = row.call.site = start.site;
    record.call = row.call.call = start.call;
    if (!Likely(channel != nullptr) && request.kind() == OpKind::kCollective)
      abi::SetBytesAndExtra(record, record.size & abi::kMostBytes, number);
  });
  row.state = abi::RequestState::kActive;
  row.cancelled = 0;
  row.send_state = 0;
  row.number = number;
}

template <typename Handle>
void ActivateAll(Thread& thread, const Handle* given) {
  const Awaited& started = StateOf(thread).awaited;
  const auto* noted = PointerOf<const Handle>(started.handles);
  for (const Handle* end = noted + started.count(); noted != end; ++noted, ++given) {
    Request* request = FindRequest(thread, *noted, started.serial);
    if (!Likely(request != nullptr)) {
      segment.CountDrop(Drop::kChannels);
    } else if (Likely(request->persistent())) {
      if (*given != *noted) MoveRequest(thread, *request, *given);
      Activate(thread, *request);
      if (started.count() == 1 && request->row.ending == kEndsSimply)
        ucp::ShowSendIn(thread, request->row.send_state);
    }
  }
}

}  // namespace

void ActivateAwaited(Thread& thread, Word given) {
  if (library.HasWideHandles()) return ActivateAll(thread, PointerOf<const Word>(given));
  ActivateAll(thread, PointerOf<const uint32_t>(given));
}

}  // namespace uctrace::agent::mpi
