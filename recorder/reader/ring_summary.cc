#include "recorder/reader/ring_summary.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <unordered_map>

#include "model/messages.h"
#include "recorder/abi_application.h"
#include "recorder/abi_time.h"
#include "recorder/reader/decoder.h"

namespace uctrace::recorder {
namespace {

constexpr size_t kMostExchanges = 128;
constexpr int kKeptOfEachKind = 2;
// A trace's ring is far larger, and adds nothing that is worth the time.
constexpr size_t kMostRecords = 1 << 17;

// Visits the MPI records of a ring's last thread, with their ops and places.
template <typename Visit>
void ForEachMpiRecord(Decoder& decoder, const Chunk& ring, Visit visit) {
  const auto op_at = [&](size_t index) -> const model::Op& {
    return decoder.process().op(decoder.Op(RowAt<abi::Record>(ring, index).op));
  };
  const size_t oldest = ring.size() - std::min(ring.size(), kMostRecords);
  size_t first = ring.size();
  while (first > oldest && op_at(first - 1).kind != OpKind::kThreadChange) --first;
  for (size_t index = first; index < ring.size(); ++index) {
    const model::Op& op = op_at(index);
    if (op.layer == Layer::kMpi) visit(RowAt<abi::Record>(ring, index), op, index - first + 1);
  }
}

bool IsCall(const abi::Record& record) {
  return (record.flags & (kFlagCompletion | kFlagPart)) == 0;
}

void AddPredecessors(Decoder& decoder, const Chunk& ring, std::vector<abi::PredecessorRow>& rows) {
  std::map<std::pair<uint32_t, uint32_t>, uint64_t> gaps;  // By site and previous site.
  abi::Record last{};
  ForEachMpiRecord(decoder, ring, [&](const abi::Record& record, const model::Op&, size_t) {
    if (!IsCall(record)) return;
    const uint64_t left = last.time + last.mpi.duration;
    if (last.site != 0 && record.time > left) gaps[{record.site, last.site}] += record.time - left;
    last = record;
  });
  uint64_t longest = 0;
  for (const auto& [sites, ticks] : gaps) {
    const bool is_new = rows.empty() || rows.back().site != sites.first;
    if (is_new) rows.emplace_back();
    if (!is_new && ticks <= longest) continue;
    rows.back() = {sites.first, sites.second};
    longest = ticks;
  }
}

// Its steps are twice the place of a record, and one more for an end.
struct Exchange {
  abi::ExchangeRow row;
  size_t begin = 0;
  size_t end = 0;
};

// Takes one thread's records in their order.
class ExchangeList {
 public:
  void Add(const abi::Record& record, const model::Op& op, size_t place) {
    const model::Event event{.status = record.status, .flags = record.flags};
    const bool completes = event.Has(kFlagCompletion);
    miscounted_ |= op.kind == OpKind::kSend && event.Has(kFlagCancelled);
    // The receive of an MPI_Sendrecv comes just before its call.
    if (op.kind == OpKind::kSendReceive && event.Has(kFlagPart)) ++place;
    if (event.Has(kFlagInProgress) && !completes) posts_.try_emplace(record.call, Post{2 * place});
    if (IsCall(record)) EndCompleted(op, place);
    const bool blocks =
        !op.Has(kTraitNonblocking) && !op.Has(kTraitPersistent) && !op.Has(kTraitPoll);
    const size_t end = blocks ? 2 * place + 1 : 0;
    const auto post = posts_.find(record.call);
    if (model::BeginsASend(op, event)) {
      if (post != posts_.end() && op.kind == OpKind::kSend && IsCall(record))
        post->second.send = all_.size();
      Keep(ExchangeRole::kSend, record, op, 2 * place, end);
    } else if (model::EndsAReceive(op, event) && !completes) {
      Keep(ExchangeRole::kReceive, record, op, 2 * place, end);
    } else if (model::EndsAReceive(op, event) && post != posts_.end()) {
      completed_.push_back(all_.size());
      Keep(ExchangeRole::kReceive, record, op, post->second.step, 0);
    } else if (completes && post != posts_.end() && post->second.send &&
               !event.Has(kFlagReleased)) {
      completed_.push_back(*post->second.send);
    } else if (op.kind == OpKind::kCollective && op.Has(kTraitNeedsAll) && blocks &&
               (record.bytes != 0 || op.name == "MPI_Barrier") && record.mpi.extra <= UINT32_MAX) {
      Keep(ExchangeRole::kCollective, record, op, 2 * place, end);
    }
  }

  // The newest of each kind, and the collectives beside them. They are numbered from the end.
  std::vector<Exchange> TakeLast() {
    if (miscounted_) return {};
    std::erase_if(all_, [](const Exchange& one) { return IsMessage(one) && one.row.peer < 0; });
    // Messages go to receives in the order of their posting.
    std::ranges::stable_sort(all_, {}, &Exchange::begin);
    using ChannelKey = std::tuple<ExchangeRole, uint32_t, int32_t, int32_t>;
    std::map<ChannelKey, uint32_t> later;
    std::map<std::pair<ChannelKey, uint32_t>, int> kept;  // By channel and site.
    std::vector<Exchange> last;
    for (size_t at = all_.size(); at-- > 0 && last.size() < kMostExchanges;) {
      abi::ExchangeRow& row = all_[at].row;
      const ChannelKey channel(row.role, row.comm, row.peer, row.tag);
      const bool is_beside_message =
          (at > 0 && IsMessage(all_[at - 1])) || (at + 1 < all_.size() && IsMessage(all_[at + 1]));
      if (IsMessage(all_[at])) row.number = later[channel]++;
      if ((IsMessage(all_[at]) || is_beside_message) &&
          kept[{channel, row.site}]++ < kKeptOfEachKind)
        last.push_back(all_[at]);
    }
    return last;
  }

 private:
  struct Post {
    size_t step = 0;
    std::optional<size_t> send;  // In `all_`.
  };

  static bool IsMessage(const Exchange& one) { return one.row.role != ExchangeRole::kCollective; }

  void Keep(ExchangeRole role, const abi::Record& record, const model::Op& op, size_t begin,
            size_t end) {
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

  // A program that tests a request, or waits for any, may also go on without it.
  void EndCompleted(const model::Op& call, size_t place) {
    const bool needs_all =
        call.kind == OpKind::kWait && !call.Has(kTraitPoll) && !call.Has(kTraitAnyOf);
    for (const size_t at : completed_) all_[at].end = needs_all ? 2 * place + 1 : 0;
    completed_.clear();
  }

  std::vector<Exchange> all_;
  std::unordered_map<uint32_t, Post> posts_;  // By call.
  std::vector<size_t> completed_;             // By the call whose record is yet to come.
  bool miscounted_ = false;
};

std::vector<abi::ExchangeRow> ExchangeRowsOf(const Decoder& decoder,
                                             const std::vector<Exchange>& exchanges) {
  std::vector<size_t> steps = {0};
  for (const Exchange& one : exchanges) steps.insert(steps.end(), {one.begin, one.end});
  std::ranges::sort(steps);
  const auto order_of = [&](size_t step) {
    return static_cast<uint16_t>(std::ranges::lower_bound(steps, step) - steps.begin());
  };
  std::vector<abi::ExchangeRow> rows;
  for (const Exchange& one : exchanges) {
    abi::ExchangeRow& row = rows.emplace_back(one.row);
    row.begin = order_of(one.begin);
    row.end = order_of(one.end);
    const auto site = decoder.sites().Find(row.site);
    row.signature = site ? RowAt<abi::SiteRow>(*site->chunk, site->index).signature : 0;
    if (row.signature == abi::kSeveralSignatures) row.signature = 0;
  }
  return rows;
}

}  // namespace

void SummarizeRings(Snapshot& snapshot) {
  model::Process process;
  Decoder decoder(snapshot, process);
  // From then on the last message of each channel is known to be the last at both ends.
  const bool is_over =
      snapshot.header.mpi_phase >= MpiPhase::kFinalizing && snapshot.header.error_count == 0;
  std::vector<abi::PredecessorRow> predecessors;
  std::vector<abi::ExchangeRow> exchanges;
  int threads_with_messages = 0;
  for (const Chunk& ring : snapshot.chunks) {
    if (ring.header.table != abi::Table::kRing || abi::IsApplicationRing(ring.header) ||
        !HasPlausibleRows(ring, sizeof(abi::Record))) {
      continue;
    }
    AddPredecessors(decoder, ring, predecessors);
    if (!is_over) continue;
    ExchangeList list;
    ForEachMpiRecord(decoder, ring,
                     [&](const abi::Record& record, const model::Op& op, size_t place) {
                       list.Add(record, op, place);
                     });
    if (const std::vector<Exchange> last = list.TakeLast(); !last.empty()) {
      exchanges = ExchangeRowsOf(decoder, last);
      ++threads_with_messages;
    }
  }
  if (process.losses.malformed > 0) return;
  snapshot.Append<abi::PredecessorRow>(abi::Table::kPredecessors, predecessors);
  if (threads_with_messages == 1)
    snapshot.Append<abi::ExchangeRow>(abi::Table::kExchanges, exchanges);
}

}  // namespace uctrace::recorder
