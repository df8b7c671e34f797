#include "agent/layers/mpi/retries.h"

#include "agent/record/call.h"

namespace uctrace::agent::mpi {
namespace {

constexpr uint64_t kLongestTurn = 256;  // In records.

bool GetsNothingDone(const abi::Record& record) {
  const OpInfo& op = kOps[record.op];
  if (op.layer != Layer::kMpi || (record.flags & kFlagPollRun) != 0) return true;
  if ((record.flags & kFlagCompletion) != 0) return (record.flags & kFlagCancelled) != 0;
  return op.kind == OpKind::kWait || op.kind == OpKind::kLocal || op.kind == OpKind::kStart ||
         (op.kind == OpKind::kReceive && (op.Has(kTraitNonblocking) || op.Has(kTraitPersistent)));
}

bool GoesOn(const recorder::RingWriter<abi::RingRecord>& ring, const abi::RetryLoop& loop) {
  const uint64_t records = ring.used() - loop.last_position;
  if (loop.turns == 0 || records > std::min<uint64_t>(kLongestTurn, ring.capacity())) return false;
  for (uint32_t back = 0; back < records; ++back) {
    if (!GetsNothingDone(abi::Unpack(ring.Recent(back)))) return false;
  }
  return true;
}

}  // namespace

void NoteCancelledReceive(Thread& thread, const Request& request) {
  abi::RetryLoop& loop = thread.row->retries;
  const abi::MpiFields& first = loop.receive.mpi;
  const abi::RequestRow row = abi::Unpack(request.row);
  if (!GoesOn(thread.ring, loop)) {
    if (loop.turns > 1) NoteWait(*thread.row, loop.last_time - loop.receive.time);
    recorder::Publish(loop.turns, 0);
    recorder::OrderStores();
    loop.receive = RecordOf(request, 0);
    loop.first_position = thread.ring.used();
    loop.mixed = 0;
  } else if (row.comm != first.comm || row.peer != first.peer || row.tag != first.tag) {
    recorder::Store(loop.mixed, 1);
  }
  recorder::Store(loop.last_position, thread.ring.used());
  recorder::Store(loop.last_time, thread.Now());
  recorder::Publish(loop.turns, loop.turns + 1);
}

}  // namespace uctrace::agent::mpi
