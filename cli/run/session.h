// One `run`'s dealings with its daemon. Nothing here can stop the command: trouble is only
// reported.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <thread>

#include "cli/run/summary.h"
#include "jobs/local/daemon_client.h"
#include "os/helper.h"

namespace uctrace::cli {

class Session {
 public:
  // `hook` is the command of --on-verdict, or empty.
  Session(const std::filesystem::path& work_path, std::string hook);

  const RunTask& context() const { return context_; }
  // Inside a launcher only rank 0 says what all ranks would say.
  bool speaks() const { return run_.rank == 0; }
  void Warn(const std::string& warning);

  // Returns the address of the daemon that the command's processes are to register with.
  std::optional<std::string> Begin();

  bool has_node_daemon() const;

  void CheckWorkPath();

  // From now on, reports stalls from another thread, and passes verdicts to the hook.
  void WatchForStalls();

  // Returns when the command's dumps are on disk and the summary is printed.
  void End(int32_t child_pid, int wait_status, bool interrupted);

 private:
  Status JoinPrivate();
  bool Rejoin();
  void WatchStalls(const std::stop_token& stop);
  void Summarize(const RunTask& task) const;
  Result<model::RunOutcome> TryEnd(const model::RunEnd& request);

  RunTask context_;
  model::RunBegin run_;
  std::string hook_;
  os::Helper hook_helper_;
  std::optional<jobs::DaemonClient> daemon_;
  bool rejoined_ = false;  // The stall watcher's, until that has ended.
  std::jthread stall_watcher_;
};

}  // namespace uctrace::cli
