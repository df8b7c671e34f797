#include "cli/run/verdict_hook.h"

#include <fcntl.h>

#include "cli/command.h"
#include "jobs/local/daemon_client.h"
#include "os/hook.h"
#include "os/message.h"

namespace uctrace::cli {
namespace {

constexpr size_t kLongestHookTask = 1 << 20;
constexpr std::chrono::seconds kLongestLastVerdict{15};
constexpr std::chrono::seconds kDaemonPause{1};

}  // namespace

UCTRACE_FIELDS(HookTask, command, daemon, run_id, inside_launcher)

Result<os::Helper> StartHookHelper(const HookTask& task) {
  Result<os::Helper> helper = os::Helper::Start({.role = kHookRole, .speaks_for_parent = true});
  if (!helper) return helper;
  const Status sent = helper->channel().Send(os::Pack(task), os::Deadline::In(kLongestLastVerdict));
  return sent ? std::move(helper) : sent.error();
}

void AwaitHookHelper(os::Helper& helper) {
  const os::Deadline deadline = os::Deadline::In(kLongestLastVerdict + os::kLongestHook);
  if (helper.channel().Send("", deadline)) std::ignore = helper.channel().Receive(0, deadline);
}

int RunHookHelper() {
  const Result<std::string> message = os::ParentChannel().Receive(kLongestHookTask);
  const std::optional<HookTask> task = message ? os::Unpack<HookTask>(*message) : std::nullopt;
  if (!task) return 1;
  if (task->inside_launcher) dup2(STDIN_FILENO, STDERR_FILENO);
  const jobs::DaemonClient daemon(task->daemon);
  for (uint64_t last = 0;;) {
    const Result<model::Verdict> verdict = daemon.AwaitVerdict(task->run_id, last);
    if (verdict) {
      last = verdict->number;
      const Status ran =
          os::RunHook(task->command, verdict->json,
                      {"UCTRACE_JOB=" + verdict->job, "UCTRACE_VERDICT=" + verdict->name});
      if (!ran) Note("the command of --on-verdict " + ran.error().message);
      continue;
    }
    // While the run lasts, a daemon that has restarted will hear of it again.
    const Result<std::string> end = os::ParentChannel().Receive(0, os::Deadline::In(kDaemonPause));
    if (end || end.error().code != ErrorCode::kTimeout) return 0;
    if (verdict.error().code == ErrorCode::kGone) last = 0;
  }
}

}  // namespace uctrace::cli
