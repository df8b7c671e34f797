#include <sys/wait.h>

#include <cstring>

#include "cli/commands.h"
#include "cli/run/child.h"
#include "cli/run/environment.h"
#include "cli/run/session.h"
#include "config/values.h"
#include "config/variables.h"
#include "jobs/local/daemons.h"
#include "jobs/node_settings.h"
#include "jobs/slurm/tool.h"
#include "recorder/units.h"

namespace uctrace::cli {
namespace {

namespace fs = std::filesystem;

// As from a shell.
constexpr int kCannotExecute = 126;
constexpr int kNotFound = 127;

class RunCommand : public Command {
 public:
  Help Describe() const override {
    return {
        .name = "run",
        .summary = "Record a command: a launcher, or each rank inside one",
        .details =
            "It needs no root and no set-up: if the node has no daemon, it starts a private one.\n"
            "It prints only to stderr, and ends as the command ended once the dumps are on disk.\n"
            "Around a launcher it records the ranks on this node; for a job on several nodes,\n"
            "put it inside the launcher.",
        .examples = {
            {"run -- mpirun -np 4 ./app", "Around the launcher"},
            {"run --stall-timeout 30 -- mpirun -np 4 ./app",
             "Say who waits for whom after 30 s without progress"},
            {"run --cancel-deadlock --on-verdict 'mail -s $UCTRACE_JOB $USER' -- srun ./app",
             "End a deadlock, and be told"},
            {"run --trace -- mpirun -np 4 ./app", "Keep every event, for `report`"},
            {"run --work-path /scratch/traces -- ./app",
             "After `srun` or `mpirun`, once per rank"}}};
  }

  void Declare(Options& options) override {
    const auto into_timeout = [this](const std::string& value) -> Status {
      stall_timeout_ = value;
      return Ok{};
    };
    options.Value("--work-path", "DIR", Into(work_path_),
                  "Where the dumps go (default: $UCTRACE_WORK_PATH, else ~/uctrace)");
    options.Value("--stall-timeout", "SECONDS", into_timeout,
                  "Dump the job when a rank has waited this long: 0.5, 90, 5m; 0 is off\n"
                  "(default: $UCTRACE_STALL_TIMEOUT, else 300)");
    options.Value("--device-flush-timeout", "MS", Into(device_flush_timeout_),
                  "How long a dump waits for the state of a GPU, from 0 to 180000\n"
                  "(default: $UCTRACE_DEVICE_FLUSH_TIMEOUT, else 2000)");
    options.Flag("--trace", trace_, "Keep the whole run, and not only its newest events");
    options.Value("--trace-size", "SIZE", Into(trace_size_),
                  "Likewise, up to this size on each node: 500M, 20G\n"
                  "(default: $UCTRACE_TRACE_SIZE, else 2G)");
    options.Value("--on-verdict", "COMMAND", Into(hook_),
                  "Run this in a shell when a job has failed or is sure to hang, with\n"
                  "the JSON of `diagnose` on its standard input");
    options.Flag("--cancel-deadlock", cancel_deadlock_,
                 "End a job whose record proves that it can never go on");
    options.TrailingCommand(command_);
  }

  int Run(Output& /*out*/) override {
    Child child;
    Session session(WorkPath(), hook_);
    const Environment environment = Prepare(session);
    if (const int error = child.Start(command_, environment.entries())) {
      Note(fmt::format("cannot run {}: {}", command_.front(), std::strerror(error)));
      child.EndLikewise(W_EXITCODE(error == ENOENT ? kNotFound : kCannotExecute, 0));
    }
    session.WatchForStalls();
    const int status = child.Wait();
    session.End(child.pid(), status, child.interrupted());
    child.EndLikewise(status);
  }

 private:
  // Absolute, since ranks and the daemon have working directories of their own.
  fs::path WorkPath() const {
    const Result<fs::path> chosen =
        work_path_.empty() ? jobs::DefaultWorkPath() : fs::path(work_path_);
    const fs::path path = chosen ? *chosen : "uctrace";
    std::error_code error;
    const fs::path absolute = fs::absolute(path, error);
    return error ? path : absolute;
  }

  // A job that has queued for hours must not fail for a slip in a setting of ours.
  void ApplySettings(Session& session, Environment& environment) const {
    for (const std::string& warning : config::OwnSettings().warnings) session.Warn(warning);
    for (const char* name : {"UCTRACE_DISABLE", "UCTRACE_LOG", recorder::kTraceVariable}) {
      const std::string_view text = config::OwnVariable(name);
      if (recorder::ParseSwitch(text)) continue;
      session.Warn(fmt::format("{}='{}' is not 1 or 0; it counts as 0", name, text));
    }
    for (const auto& [name, value] : jobs::NodeSettings().agent_variables) {
      if (config::OwnVariable(name.c_str()).empty()) environment.Set(name, value);
    }
    if (const auto timeout = config::ParseDeviceFlushTimeout(device_flush_timeout_)) {
      environment.Set(config::kDeviceFlushTimeoutVariable, device_flush_timeout_);
    } else if (!device_flush_timeout_.empty()) {
      session.Warn("--device-flush-timeout " + timeout.error().message + "; it is ignored");
    }
    if (trace_ || !trace_size_.empty()) AskForTrace(session, environment);
    if (cancel_deadlock_) environment.Set(config::kCancelDeadlockVariable, "1");
    if (!stall_timeout_) return;
    if (const auto timeout = config::ParseStallTimeout(*stall_timeout_); !timeout) {
      return session.Warn("--stall-timeout " + timeout.error().message + "; it is ignored");
    }
    environment.Set(config::kStallTimeoutVariable, *stall_timeout_);
  }

  void AskForTrace(Session& session, Environment& environment) const {
    environment.Set(recorder::kTraceVariable, "1");
    // A trace lasts only as part of a dump.
    environment.Set(config::kExitDumpsVariable, "1");
    if (trace_size_.empty()) return;
    if (const auto size = config::ReadSize(trace_size_, recorder::kTraceSize); !size) {
      return session.Warn("--trace-size " + size.error().message + "; it is ignored");
    }
    environment.Set(recorder::kTraceSize.variable, trace_size_);
  }

  Environment Prepare(Session& session) const {
    Environment environment;
    if (const Status preloaded = environment.PreloadAgent(); !preloaded) {
      session.Warn(preloaded.error().message + "; the command runs unrecorded");
      return environment;
    }
    ApplySettings(session, environment);
    const RunTask& run = session.context();
    environment.Set(config::kWorkPathVariable, run.work_path);
    environment.Set(config::kRunIdVariable, run.id);
    if (const auto address = session.Begin()) environment.Set(config::kSocketVariable, *address);
    if (!run.inside_launcher && !session.has_node_daemon()) AskForTaskEpilog(environment);
    session.CheckWorkPath();
    return environment;
  }

  // It saves the records on Slurm's other nodes, and where a step's whole cgroup is killed.
  static void AskForTaskEpilog(Environment& environment) {
    constexpr char kVariable[] = "SLURM_TASK_EPILOG";
    const Result<fs::path> self = jobs::FindOwnFile({"bin/uctrace-ctl"});
    if (self && config::OwnVariable(kVariable).empty() && jobs::IsOnPath("srun")) {
      environment.Set(kVariable, self->native());
    }
  }

  std::string work_path_;
  std::optional<std::string> stall_timeout_;
  std::string device_flush_timeout_;
  std::string hook_;
  bool cancel_deadlock_ = false;
  bool trace_ = false;
  std::string trace_size_;
  std::vector<std::string> command_;
};

}  // namespace

std::unique_ptr<Command> MakeRun() { return std::make_unique<RunCommand>(); }

}  // namespace uctrace::cli
