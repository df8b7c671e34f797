#include "recorder/reader/exchange_list.h"

#include <algorithm>

#include "model/messages.h"

namespace uctrace::recorder {
namespace {

constexpr size_t kMostExchanges = 128;
constexpr int kKeptOfEachKind = 2;
constexpr size_t kMostCallsWithRoom = 64;  // With more, a send may end too late to matter.

}  // namespace

void ExchangeList::Keep(ExchangeRole role, const abi::Record& record, const model::Op& op,
                        size_t begin, size_t end) {
  const uint64_t bytes = record.bytes == kUnknownBytes ? 0 : record.bytes;
  all_.push_back({{.site = record.site,
                   .comm = record.mpi.comm,
                   .peer = record.mpi.peer,
                   .tag = record.mpi.tag,
                   .number = static_cast<uint32_t>(record.mpi.extra),
                   .bytes = static_cast<uint32_t>(std::min<uint64_t>(bytes, UINT32_MAX)),
                   .role = role,
                   .buffered = op.Has(kTraitBuffered)},
                  begin,
                  end});
}

void ExchangeList::Add(const abi::Record& record, const model::Op& op, size_t place) {
  const model::Event event{.status = record.status, .flags = record.flags};
  if (event.Has(kFlagCompletion)) return AddCompletion(record, op);
  if (!event.Has(kFlagPart)) EndCall(record, op, place);
  // The receive of an MPI_Sendrecv comes just before its call.
  if (op.kind == OpKind::kSendReceive && event.Has(kFlagPart)) ++place;
  const bool in_progress = event.Has(kFlagInProgress);
  if (in_progress) posts_.try_emplace(record.call, 2 * place);
  const bool blocks =
      !op.Has(kTraitNonblocking) && !op.Has(kTraitPersistent) && !op.Has(kTraitPoll);
  const size_t end = blocks ? 2 * place + 1 : 0;
  const bool sends = model::BeginsASend(op, event);
  if (op.Has(kTraitNonblocking) && !in_progress &&
      (op.kind == OpKind::kSend || op.kind == OpKind::kReceive)) {
    untracked_.push_back({.send = sends ? std::optional(all_.size()) : std::nullopt});
  }
  if (sends && in_progress && op.kind == OpKind::kSend) {
    const auto [known, fresh] = sends_.try_emplace(
        {record.call, record.mpi.comm, record.mpi.peer, record.mpi.tag}, all_.size());
    if (!fresh) known->second.reset();
  }
  if (sends || model::EndsAReceive(op, event)) {
    Keep(sends ? ExchangeRole::kSend : ExchangeRole::kReceive, record, op, 2 * place, end);
  } else if (op.kind == OpKind::kCollective && op.Has(kTraitNeedsAll) && blocks &&
             (record.bytes != 0 || op.name == "MPI_Barrier") && record.mpi.extra <= UINT32_MAX) {
    Keep(ExchangeRole::kCollective, record, op, 2 * place, end);
  }
}

void ExchangeList::AddCompletion(const abi::Record& record, const model::Op& op) {
  const model::Event event{.status = record.status, .flags = record.flags};
  miscounted_ |= op.kind == OpKind::kSend && event.Has(kFlagCancelled);
  std::optional<size_t>& ended = completed_.emplace_back();
  // A receive that was posted before the ring begins is older than all that are kept.
  if (const auto post = posts_.find(record.call);
      post != posts_.end() && model::EndsAReceive(op, event)) {
    ended = all_.size();
    Keep(ExchangeRole::kReceive, record, op, post->second, 0);
  } else if (op.kind == OpKind::kSend && !event.Has(kFlagReleased)) {
    const auto send =
        sends_.extract({record.call, record.mpi.comm, record.mpi.peer, record.mpi.tag});
    if (send) ended = send.mapped();
  }
}

// A program that tests a request, or waits for any, may also go on without it.
void ExchangeList::EndCall(const abi::Record& call, const model::Op& op, size_t place) {
  if ((call.flags & kFlagPollRun) != 0) return;
  const bool waits = op.kind == OpKind::kWait;
  const size_t end = waits && !op.Has(kTraitPoll) && !op.Has(kTraitAnyOf) ? 2 * place + 1 : 0;
  for (const std::optional<size_t> ended : completed_) {
    if (ended) all_[*ended].end = end;
  }
  const uint64_t given = waits ? call.mpi.extra : op.name == "MPI_Request_free" ? 1 : 0;
  if (given > completed_.size()) untracked_.push_back({given - completed_.size(), end});
  completed_.clear();
}

// Each request is given to some later call. A send ends at the latest in the last call that has
// room for it, once all later requests have had the earliest room.
void ExchangeList::EndUntrackedSends() {
  std::vector<Untracked> calls;  // The last first.
  for (size_t at = untracked_.size(); at-- > 0;) {
    const Untracked& one = untracked_[at];
    if (one.room > 0) calls.push_back(one);
    if (one.room > 0 || calls.empty()) continue;
    const auto is_open = [](const Untracked& call) { return call.end == 0; };
    if (one.send && calls.size() <= kMostCallsWithRoom && std::ranges::none_of(calls, is_open))
      all_[*one.send].end = calls.front().end;
    if (--calls.back().room == 0) calls.pop_back();
  }
}

// Messages are numbered from the end.
std::vector<ExchangeList::Exchange> ExchangeList::ChooseLast() {
  std::erase_if(all_, [](const Exchange& one) { return one.IsMessage() && one.row.peer < 0; });
  // Messages go to receives in the order of their posting.
  std::ranges::stable_sort(all_, {}, &Exchange::begin);
  using ChannelKey = std::tuple<ExchangeRole, uint32_t, int32_t, int32_t>;
  std::map<ChannelKey, uint32_t> later;
  std::map<std::pair<ChannelKey, uint32_t>, int> kept;  // By channel and site.
  std::vector<Exchange> last;
  for (size_t at = all_.size(); at-- > 0 && last.size() < kMostExchanges;) {
    abi::ExchangeRow& row = all_[at].row;
    const ChannelKey channel(row.role, row.comm, row.peer, row.tag);
    const bool is_near_message = all_[at].IsMessage() || (at > 0 && all_[at - 1].IsMessage()) ||
                                 (at + 1 < all_.size() && all_[at + 1].IsMessage());
    if (all_[at].IsMessage()) row.number = later[channel]++;
    if (is_near_message && kept[{channel, row.site}]++ < kKeptOfEachKind) last.push_back(all_[at]);
  }
  return last;
}

std::vector<abi::ExchangeRow> ExchangeList::TakeLast(const TableView& sites) {
  if (miscounted_) return {};
  EndUntrackedSends();
  const std::vector<Exchange> last = ChooseLast();
  std::vector<size_t> steps = {0};
  for (const Exchange& one : last) steps.insert(steps.end(), {one.begin, one.end});
  std::ranges::sort(steps);
  const auto order_of = [&](size_t step) {
    return static_cast<uint16_t>(std::ranges::lower_bound(steps, step) - steps.begin());
  };
  std::vector<abi::ExchangeRow> rows;
  for (const Exchange& one : last) {
    abi::ExchangeRow& row = rows.emplace_back(one.row);
    row.begin = order_of(one.begin);
    row.end = order_of(one.end);
    const auto site = sites.Find(row.site);
    row.signature = site ? RowAt<abi::SiteRow>(*site->chunk, site->index).signature : 0;
    if (row.signature == abi::kSeveralSignatures) row.signature = 0;
  }
  return rows;
}

}  // namespace uctrace::recorder
