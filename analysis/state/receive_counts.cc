#include "analysis/state/receive_counts.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "analysis/state/message_matcher.h"
#include "analysis/totals/time_use.h"

namespace uctrace::analysis {
namespace {

using model::Channel;
using model::Process;

// A process that has stood still for this long is taken not to have moved while it was copied.
constexpr model::DurationNs kRest = 1'000'000'000;

}  // namespace

bool HasLostTags(const Process& process) {
  return process.losses[Drop::kChannelTags] > 0 || process.losses[Drop::kChannelComms] > 0 ||
         !process.retired_tags.empty();
}

const Channel* FindChannel(const Process& process, uint32_t comm, int32_t peer, int32_t tag) {
  const auto key_of = [](const Channel& row) { return std::tuple(row.comm, row.peer, row.tag); };
  const auto key = std::tuple(comm, peer, tag);
  const auto found = std::ranges::lower_bound(process.channels, key, {}, key_of);
  return found != process.channels.end() && key_of(*found) == key ? &*found : nullptr;
}

ReceiveCounts::ReceiveCounts(const Process& process) : process_(process) {
  for (const model::Thread& thread : process.threads) {
    last_call_ = std::max(last_call_, LastCallTime(thread));
    in_calls_ += thread.inside || thread.busy ? 1 : 0;
    const model::Op* op = thread.inside && thread.call ? &process.op(thread.call->op) : nullptr;
    vague_ |= thread.busy || (op != nullptr && op->kind == OpKind::kProbe);
    in_wait_ |= op != nullptr && op->kind == OpKind::kWait;
  }
  const auto& death = process.dump.death;
  seen_ = death && death->time != 0 ? death->time : process.dump.time;
  rested_ = (!death || death->time != 0) && seen_ - last_call_ >= kRest;
  vague_ |= process.losses.unsettled > 0 || process.losses[Drop::kRequests] > 0;
  std::map<std::tuple<uint32_t, int32_t, int32_t>, uint64_t> pending;
  for (const Operation& receive : PendingReceives(process)) {
    vague_ |= receive.peer == kAnyPeer || receive.tag == kAnyTag || HasLostTags(process);
    ++pending[{receive.comm, receive.peer, receive.tag}];
  }
  for (const auto& [key, count] : pending) {
    const Channel* row = FindChannel(process, get<0>(key), get<1>(key), get<2>(key));
    vague_ |= row == nullptr || row->posted < row->received + count;
  }
}

model::TimeNs ReceiveCounts::CountedBy() const {
  const bool exact = rested_ || (process_.dump.death && !vague_ && !in_wait_);
  // An untimed receive takes a message that has come before it, unless another thread fetches it.
  return exact && process_.thread_level < ThreadLevel::kMultiple ? last_call_ : seen_;
}

std::optional<int64_t> ReceiveCounts::Unrecorded() const {
  if (process_.losses.malformed > 0 || (!rested_ && !process_.dump.death)) return std::nullopt;
  return rested_ || !vague_ ? 0 : in_calls_;
}

}  // namespace uctrace::analysis
