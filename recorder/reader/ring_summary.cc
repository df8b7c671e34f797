#include "recorder/reader/ring_summary.h"

#include <algorithm>
#include <map>

#include "recorder/abi_application.h"
#include "recorder/abi_time.h"
#include "recorder/reader/decoder.h"
#include "recorder/reader/exchange_list.h"

namespace uctrace::recorder {
namespace {

constexpr size_t kMostPredecessors = 64;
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

void AddPredecessors(Decoder& decoder, const Chunk& ring, std::vector<abi::PredecessorRow>& rows) {
  std::map<std::pair<uint32_t, uint32_t>, abi::PredecessorRow> by_sites;
  abi::Record last{};
  ForEachMpiRecord(decoder, ring, [&](const abi::Record& record, const model::Op&, size_t) {
    if ((record.flags & (kFlagCompletion | kFlagPart)) != 0) return;
    const uint64_t left = last.time + last.mpi.duration;
    if (last.site != 0) {
      abi::PredecessorRow& row = by_sites[{record.site, last.site}];
      row = {record.site, last.site,
             row.count + ((record.flags & kFlagPollRun) != 0 ? record.mpi.extra : 1),
             row.ticks + std::max(record.time, left) - left};
    }
    last = record;
  });
  // The shortest are left out. Their calls still count, or the ring would seem to lack them.
  std::vector<abi::PredecessorRow> own;
  own.reserve(by_sites.size());
  for (const auto& [sites, row] : by_sites) own.push_back(row);
  std::ranges::sort(own, std::greater(), &abi::PredecessorRow::ticks);
  std::map<uint32_t, size_t> longest_of_site;
  for (const abi::PredecessorRow& row : own) {
    if (rows.size() < kMostPredecessors) {
      longest_of_site.try_emplace(row.site, rows.size());
      rows.push_back(row);
    } else if (const auto kept = longest_of_site.find(row.site); kept != longest_of_site.end()) {
      rows[kept->second].count += row.count;
    }
  }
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
    if (std::vector<abi::ExchangeRow> last = list.TakeLast(decoder.sites()); !last.empty()) {
      exchanges = std::move(last);
      ++threads_with_messages;
    }
  }
  if (process.losses.malformed > 0) return;
  snapshot.Append<abi::PredecessorRow>(abi::Table::kPredecessors, predecessors);
  if (threads_with_messages == 1)
    snapshot.Append<abi::ExchangeRow>(abi::Table::kExchanges, exchanges);
}

}  // namespace uctrace::recorder
