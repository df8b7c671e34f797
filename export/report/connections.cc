#include "export/report/connections.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "analysis/state/comms.h"
#include "model/text.h"

namespace uctrace::exports::report {
namespace {

constexpr uint32_t kNoRow = ~uint32_t{0};

struct Found {
  const Row* row = nullptr;
  uint32_t index = kNoRow;
  uint32_t process = 0;
};

struct End {
  Found found;
  Found call;  // Of a receive: the call that could not return without it.
};

struct Arrival {
  uint64_t comm = 0;  // Its identity.
  Found found;
  uint64_t members = 0;
  int32_t rank = 0;
  const model::Op* op = nullptr;

  auto synchronization() const { return std::pair(comm, found.row->number); }
};

bool BlocksOnMessages(const model::Op& op) {
  return (op.kind == OpKind::kReceive || op.kind == OpKind::kSendReceive ||
          op.kind == OpKind::kWait) &&
         !op.Has(kTraitNonblocking) && !op.Has(kTraitPersistent) && !op.Has(kTraitPoll);
}

bool IsSynchronizing(const model::Op& op) {
  return op.kind == OpKind::kCollective && !op.Has(kTraitNonblocking) &&
         !op.Has(kTraitPersistent) && !op.Has(kTraitNeighbour);
}

class Connector {
 public:
  Connector(const Setting& setting, const analysis::Clocks& clocks)
      : setting_(setting), clocks_(clocks) {}

  void Collect(uint32_t index, const ProcessData& data) {
    const model::Process& process = setting_.job.processes[index];
    std::map<uint16_t, Found> blocked;  // By thread.
    for (const Row& row : data.rows) {
      const Found found = {&row, rows_++, index};
      const Series& series = data.series[row.series];
      if ((row.flags & kSummary) != 0) continue;
      if (series.kind == Kind::kCall) {
        const model::Op& op = process.op(series.op);
        if (BlocksOnMessages(op)) blocked[series.thread] = found;
        if (IsSynchronizing(op) && row.number != 0) AddArrival(process, op, found);
      }
      if (row.message == 0) continue;
      if ((row.flags & kReceives) == 0) {
        sends_.push_back({found});
        continue;
      }
      const Found call = blocked[series.thread];
      const bool inside = call.row != nullptr && row.end() <= call.row->end();
      receives_.push_back({found, inside ? call : Found{}});
    }
  }

  Connections Finish() {
    MatchMessages();
    std::ranges::sort(arrivals_, {}, &Arrival::synchronization);
    for (auto first = arrivals_.begin(); first != arrivals_.end();) {
      const auto last = std::find_if(first, arrivals_.end(), [&](const Arrival& other) {
        return other.synchronization() != first->synchronization();
      });
      JudgeCollective({first, last});
      first = last;
    }
    Connections connections = {std::move(messages_)};
    std::ranges::sort(connections.messages);
    // Of the messages that a call waited for, the one that was sent last.
    std::ranges::sort(waits_, {}, [](const auto& wait) {
      return std::tuple(wait.first, -wait.second.row->start, wait.second.index);
    });
    for (const auto& [call, cause] : waits_) {
      if (connections.waits.empty() || connections.waits.back().first != call) {
        connections.waits.emplace_back(call, cause.index);
      }
    }
    return connections;
  }

 private:
  void AddArrival(const model::Process& process, const model::Op& op, Found found) {
    const model::Comm* comm = model::FindComm(process, found.row->comm);
    if (comm == nullptr || !comm->has_identity || comm->inter) return;
    arrivals_.push_back({comm->identity, found, analysis::SizeOf(*comm), process.rank, &op});
  }

  void AddWait(Found call, Found cause) {
    if (call.row == nullptr || (call.row->flags & (kUnfinished | kFailed)) != 0) return;
    const int64_t waited = cause.row->start - call.row->start;
    if (waited <= 0 || cause.row->start > call.row->end()) return;
    const model::TimeNs when = setting_.span.start + cause.row->start;
    if (waited > clocks_.ErrorBetween(call.process, cause.process, when)) {
      waits_.emplace_back(call.index, cause);
    }
  }

  void MatchMessages() {
    const auto message = [](const End& end) { return end.found.row->message; };
    std::ranges::sort(sends_, {}, message);
    for (const End& receive : receives_) {
      const auto sends = std::ranges::equal_range(sends_, message(receive), {}, message);
      if (sends.size() != 1) continue;
      messages_.emplace_back(sends[0].found.index, receive.found.index);
      AddWait(receive.call, sends[0].found);
    }
  }

  // Who came last is known only if every member's call is there.
  void JudgeCollective(std::span<const Arrival> members) {
    const auto start = [](const Arrival& member) { return member.found.row->start; };
    const Arrival& last = *std::ranges::max_element(members, {}, start);
    const auto differs = [&](const Arrival& member) { return member.op->name != last.op->name; };
    if (members.size() != last.members || std::ranges::any_of(members, differs)) return;
    const auto root = std::ranges::find(members, last.found.row->peer, &Arrival::rank);
    for (const Arrival& member : members) {
      if (last.op->Has(kTraitFromRoot)) {
        if (root != members.end()) AddWait(member.found, root->found);
      } else if (last.op->Has(kTraitNeedsAll) ||
                 (last.op->Has(kTraitToRoot) && member.rank == last.found.row->peer)) {
        AddWait(member.found, last.found);
      }
    }
  }

  const Setting& setting_;
  const analysis::Clocks& clocks_;
  uint32_t rows_ = 0;
  std::vector<End> sends_;
  std::vector<End> receives_;
  std::vector<Arrival> arrivals_;
  std::vector<RowPair> messages_;
  std::vector<std::pair<uint32_t, Found>> waits_;
};

}  // namespace

Connections Connect(const Setting& setting, const std::vector<ProcessData>& processes,
                    const analysis::Clocks& clocks) {
  Connector connector(setting, clocks);
  for (uint32_t index = 0; index < processes.size(); ++index) {
    connector.Collect(index, processes[index]);
  }
  return connector.Finish();
}

}  // namespace uctrace::exports::report
