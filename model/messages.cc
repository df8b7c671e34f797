#include "model/messages.h"

namespace uctrace::model {

bool BeginsASend(const Op& op, const Event& event) {
  if (op.layer != Layer::kMpi || event.Has(kFlagCompletion) || event.status != 0) return false;
  if (op.kind == OpKind::kSendReceive) return !event.Has(kFlagPart);
  return op.kind == OpKind::kSend && op.Has(kTraitPersistent) == event.Has(kFlagPart);
}

bool EndsAReceive(const Op& op, const Event& event) {
  constexpr uint16_t kNoMessage = kFlagCancelled | kFlagReleased | kFlagUnfinished | kFlagPollRun;
  if (op.layer != Layer::kMpi || event.status != 0 || (event.flags & kNoMessage) != 0) return false;
  if (op.Has(kTraitMatched)) return op.kind == OpKind::kProbe;
  if (op.kind != OpKind::kReceive && op.kind != OpKind::kSendReceive) return false;
  if (op.Has(kTraitNonblocking) || op.Has(kTraitPersistent)) return event.Has(kFlagCompletion);
  return op.kind == OpKind::kReceive || event.Has(kFlagPart);
}

}  // namespace uctrace::model
