// A job as far as it runs on this node, from its first process until its verdict is on record.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "daemon/host/config.h"
#include "model/judging.h"
#include "os/helper.h"
#include "store/store.h"

namespace uctrace::daemon {

struct FollowedJob {
  // From what its first process has recorded.
  FollowedJob(const model::Process& outline, os::User owner, const Config& config);

  // Says when a look is due. `suspect` is whether anything gives cause for one.
  std::optional<model::JudgeTask::Kind> Due(bool suspect, os::Clock::time_point now) const;

  // What this node alone can say of it, once its processes have ended.
  model::JobRow OwnRow() const;

  os::User user;
  model::JudgeTask task;  // What all of its tasks have in common.
  std::string run_id;
  bool leads = false;          // This node has rank 0, and so gives the verdict.
  bool stands_by = false;      // It has the last rank, and gives it if that node has fallen silent.
  bool shares_tables = false;  // Else the API gives them to the node that leads.
  bool has_hook = false;       // A `run` waits for its verdict.
  int32_t world_size = 0;
  int32_t arrived = 0;
  int32_t watched = 0;
  std::vector<store::DumpEntry> ended;
  std::optional<os::Clock::time_point> first_failure;

  bool busy = false;  // A judge is at it.
  os::Clock::time_point not_before;
  os::Clock::time_point paid_until;  // By then, its looks will have cost only their share.
  bool has_shared = false;           // Its tables lie in the work path.
  bool has_own_row = false;
  std::string id;        // Once it has had a verdict.
  int attempts = 0;      // At the last verdict.
  std::string verdict;   // If one was announced while it ran.
  bool told = false;     // Its output has that.
  bool stalled = false;  // A `run` has said what its stall shows.
  int cancel_steps = 0;  // Those of ending it that are due or done.
};

}  // namespace uctrace::daemon
