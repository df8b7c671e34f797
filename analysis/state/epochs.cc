#include "analysis/state/epochs.h"

#include <algorithm>

#include "model/epochs.h"
#include "model/text.h"

namespace uctrace::analysis {
namespace {

using model::Process;

bool IsSeries(const model::Comm& row, uint32_t window, bool exposure) {
  return row.parent == window &&
         row.name == (exposure ? model::kExposureEpochs : model::kAccessEpochs);
}

bool Contains(const model::RankRange& range, int32_t rank) {
  const int64_t distance = int64_t{rank} - range.first;
  if (range.stride == 0) return distance == 0;
  const int64_t index = distance / range.stride;
  return distance % range.stride == 0 && index >= 0 && index < range.count;
}

bool IsInside(const Process& process, std::string_view call, uint32_t window) {
  return std::ranges::any_of(process.threads, [&](const model::Thread& thread) {
    return thread.inside && thread.call && thread.call->comm == window &&
           process.op(thread.call->op).name == call;
  });
}

// The rows of a window's series are free from the start of MPI_Win_free, and serve the next
// communicators that are made.
bool HasItsSeries(const Process& process, const model::Comm& window) {
  return !window.freed || (process.thread_level != ThreadLevel::kMultiple &&
                           IsInside(process, "MPI_Win_free", window.comm));
}

// Null unless there is exactly one.
const model::Comm* OpenSeries(const Process& process, uint32_t window, bool exposure) {
  const auto is_open = [&](const model::Comm& row) {
    return IsSeries(row, window, exposure) && row.collectives % 2 == 1;
  };
  if (std::ranges::count_if(process.comms, is_open) != 1) return nullptr;
  return &*std::ranges::find_if(process.comms, is_open);
}

}  // namespace

Epochs::Epochs(const model::Job& job, const Roster& roster, const CommIndex& comms)
    : job_(job), roster_(roster), comms_(comms), reliable_(job.processes.size()) {}

// A call that failed has been counted, but may have opened nothing.
bool Epochs::IsReliable(ProcessIndex process) {
  std::optional<bool>& reliable = reliable_[process];
  if (!reliable) {
    const Process& self = job_.processes[process];
    reliable = self.failure_count == 0 && self.losses[Drop::kCommunicators] == 0 &&
               self.losses[Drop::kOtherRows] == 0 && self.losses[Drop::kThreads] == 0 &&
               self.losses.malformed == 0 && self.losses.unsettled == 0;
  }
  return *reliable;
}

std::optional<Epochs::Counts> Epochs::Count(ProcessIndex process, uint32_t window, bool exposure,
                                            int32_t rank) {
  if (budget_ < 0 || !IsReliable(process)) return std::nullopt;
  Counts counts;
  for (const model::Comm& row : job_.processes[process].comms) {
    --budget_;
    if (!IsSeries(row, window, exposure)) continue;
    if (row.members.empty()) return std::nullopt;
    budget_ -= std::ssize(row.members);
    if (std::ranges::any_of(row.members,
                            [&](const auto& range) { return Contains(range, rank); })) {
      counts.closed += row.collectives / 2;
      counts.opened += row.collectives / 2 + row.collectives % 2;
    }
  }
  return counts;
}

std::optional<Partners> Epochs::PartnersOf(ProcessIndex process, const Operation& call) {
  const Process& self = job_.processes[process];
  const std::string& name = self.op(call.op).name;
  const bool exposes = name == "MPI_Win_wait" || name == "MPI_Win_test";
  const bool transfers =
      call.kind == OpKind::kPut || call.kind == OpKind::kGet || call.kind == OpKind::kAtomic;
  if (!exposes && !transfers && name != "MPI_Win_start" && name != "MPI_Win_complete") {
    return std::nullopt;
  }
  const model::Comm* series = OpenSeries(self, call.comm, exposes);
  if (series == nullptr || series->members.empty()) return std::nullopt;
  Partners partners{.are_origins = exposes};
  for (const model::RankRange& range : series->members) {
    for (int64_t i = 0; i < range.count; ++i) {
      const auto rank = static_cast<int32_t>(range.first + i * range.stride);
      if (transfers && rank != call.peer) continue;
      const std::optional<ProcessIndex> other = roster_.Find(rank);
      const model::Comm* window = other ? comms_.Translate(process, call.comm, *other) : nullptr;
      if (window == nullptr || !HasItsSeries(job_.processes[*other], *window)) return std::nullopt;
      const auto own = Count(process, call.comm, exposes, rank);
      const auto theirs = Count(*other, window->comm, !exposes, self.rank);
      if (!own || !theirs) return std::nullopt;
      if ((exposes ? theirs->closed : theirs->opened) >= own->opened) {
        partners.committed.push_back(*other);
      } else if (exposes && theirs->opened >= own->opened &&
                 IsInside(job_.processes[*other], "MPI_Win_complete", window->comm)) {
        partners.closing.push_back(*other);
      } else {
        partners.missing.push_back(*other);
      }
    }
  }
  for (auto* list : {&partners.missing, &partners.closing, &partners.committed}) {
    std::ranges::sort(*list);
  }
  return partners;
}

}  // namespace uctrace::analysis
