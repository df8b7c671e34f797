#include "analysis/state/rewind.h"

#include <algorithm>
#include <csignal>

namespace uctrace::analysis {
namespace {

// The daemon looks once a second. Open MPI leaves another second between SIGCONT and SIGTERM.
constexpr model::DurationNs kLongestMove = 1200 * kMillisecond;
constexpr model::DurationNs kLongestMoveAfterStop = kLongestMove + 1200 * kMillisecond;

model::Process WithEndOf(model::Process before, const model::Process& after, const End& end,
                         model::TimeNs ended) {
  before.dump.stacks.clear();
  before.dump.death = after.dump.death;
  before.dump.usage = after.dump.usage;
  if (end.signal != 0) before.termination = {ended, end.signal};
  // How it went on from there is no cause.
  if (before.dump.death->exit_code || end.kind != EndKind::kKilled) {
    before.dump.death->exit_code.reset();
    before.dump.death->signal = end.signal != 0 ? end.signal : SIGKILL;
  }
  return before;
}

}  // namespace

std::optional<model::Job> BeforeItsLastMove(const Situation& situation) {
  const model::Job& job = situation.job;
  const std::optional<ProcessIndex> first = situation.ends.FirstIf(EndKind::kKilled);
  if (!first || situation.ends.moment == 0 || job.processes[*first].dump.death->out_of_memory) {
    return std::nullopt;
  }
  const bool was_stopped =
      std::ranges::any_of(job.earlier, [](const auto& one) { return one && one->dump.stopped; });
  std::optional<model::Job> before;
  for (ProcessIndex index = 0; index < job.earlier.size(); ++index) {
    const std::optional<model::Process>& earlier = job.earlier[index];
    const model::Process& process = job.processes[index];
    if (!earlier || earlier->threads.empty() || !process.dump.death) continue;
    const model::DurationNs moved =
        situation.ends.moment - situation.clocks.JobTime(index, process.dump.stood_until);
    if (moved > (was_stopped ? kLongestMoveAfterStop : kLongestMove)) continue;
    if (!before) before = job;
    const End& end = situation.ends.of[index];
    before->processes[index] =
        WithEndOf(*earlier, process, end, situation.clocks.LocalTime(index, end.time));
  }
  return before;
}

}  // namespace uctrace::analysis
