#include "analysis/state/comms.h"

#include <algorithm>

#include "model/text.h"

namespace uctrace::analysis {
namespace {

// A failed collective costs a communicator its identity, but MPI_COMM_WORLD is still itself.
bool IsIdentified(const model::Comm& row) { return row.has_identity || row.comm == kWorldComm; }

}  // namespace

CommIndex::CommIndex(const model::Job& job, const Roster& roster) : job_(job) {
  for (const ProcessIndex index : roster.members()) {
    if (roster.Find(job.processes[index].rank) != index) continue;
    for (const model::Comm& row : job.processes[index].comms) {
      if (!IsIdentified(row)) continue;
      const auto [entry, fresh] = by_identity_.try_emplace(row.identity, groups_.size());
      if (fresh) groups_.emplace_back();
      CommGroup& group = groups_[entry->second];
      if (group.empty() || group.back().process != index) group.push_back({index, &row});
    }
  }
}

const CommGroup* CommIndex::GroupOf(ProcessIndex process, uint32_t comm) const {
  const model::Comm* row = model::FindComm(job_.processes[process], comm);
  if (row == nullptr || !IsIdentified(*row)) return nullptr;
  const auto found = by_identity_.find(row->identity);
  return found == by_identity_.end() ? nullptr : &groups_[found->second];
}

const model::Comm* CommIndex::Translate(ProcessIndex from, uint32_t comm, ProcessIndex to) const {
  const CommGroup* group = GroupOf(from, comm);
  if (group == nullptr) return nullptr;
  const auto found = std::ranges::lower_bound(*group, to, {}, &CommMember::process);
  return found != group->end() && found->process == to ? found->row : nullptr;
}

uint64_t SizeOf(const model::Comm& row) {
  uint64_t size = 0;
  for (const model::RankRange& range : row.members) size += range.count;
  for (const model::RankRange& range : row.remote_members) size += range.count;
  return size;
}

bool IsComplete(const CommGroup& group) { return SizeOf(*group.front().row) == group.size(); }

}  // namespace uctrace::analysis
