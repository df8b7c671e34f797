#include "daemon/watch/followed_job.h"

#include <algorithm>

#include "config/variables.h"
#include "model/facts.h"
#include "store/catalog/job_summary.h"

namespace uctrace::daemon {
namespace {

// A host list or a host file; empty if the job's variables name none.
std::string NodesOf(const model::Process& outline) {
  // Under mpirun, the step is that of its helpers.
  const char* step = outline.Fact(fact::kLauncher) == "slurm" ? "SLURM_STEP_NODELIST" : "";
  for (const char* name :
       {config::kNodesVariable, step, "SLURM_JOB_NODELIST", "PBS_NODEFILE", "LSB_DJOB_HOSTFILE"}) {
    if (const std::string_view nodes = config::VariableOf(outline, name); !nodes.empty())
      return std::string(nodes);
  }
  return "";
}

}  // namespace

FollowedJob::FollowedJob(const model::Process& outline, os::User owner, const Config& config)
    : user(std::move(owner)), run_id(config::VariableOf(outline, config::kRunIdVariable)) {
  const std::filesystem::path of_node = config.WorkPathOf(user.credentials.uid);
  task.key = outline.Fact(fact::kJobKey);
  task.launcher = outline.Fact(fact::kLauncher);
  task.start_time = outline.start_time;
  task.work_paths = {config::WorkPathOf(outline).value_or(of_node)};
  task.may_cancel = config::SettingsOf(outline, config.settings.dumps).cancel_deadlock;
  task.cores_per_rank = config::CoresOf(outline);
  const config::Remote& remote = config.settings.remote;
  if (!remote.listen.empty() && !remote.tls_ca.empty() && remote.munge)
    task.nodes = NodesOf(outline);
  // A `run`'s own work path is mostly shared, so it also serves where the API needs certificates.
  shares_tables = task.nodes.empty() || !run_id.empty();
}

std::optional<model::JudgeTask::Kind> FollowedJob::Due(bool suspect,
                                                       os::Clock::time_point now) const {
  using enum model::JudgeTask::Kind;
  if (busy) return std::nullopt;
  if (has_shared && !suspect) return kUnshare;
  if (now < not_before) return std::nullopt;
  if (watched == 0) return kConclude;
  if (cancel_steps > 0) return kCancel;
  if (!suspect) return std::nullopt;
  if (leads) return verdict.empty() || task.may_cancel ? std::optional(kLook) : std::nullopt;
  return shares_tables ? std::optional(kShare) : std::nullopt;
}

model::JobRow FollowedJob::OwnRow() const {
  // Of launches with one key, the last is the one whose end has brought us here.
  model::JobRow row = store::RowOf(store::GroupIntoJobs(ended).back());
  row.launcher = task.launcher;
  row.cores_per_rank = task.cores_per_rank;
  if (!verdict.empty() && !row.whole) row.verdict = verdict;
  return row;
}

}  // namespace uctrace::daemon
