#include <algorithm>
#include <array>
#include <csignal>

#include "cli/commands.h"
#include "cli/doctor/checks.h"
#include "cli/print/json_writer.h"
#include "model/text.h"
#include "os/fd.h"

namespace uctrace::cli {
namespace {

using doctor::Check;
using doctor::Checks;
using doctor::Health;

const char* Name(Health health) {
  return std::array{"ok", "warning", "broken"}.at(static_cast<size_t>(health));
}

class Doctor : public Command {
 public:
  Help Describe() const override {
    return {
        .name = "doctor",
        .summary = "Check this node, record a tiny job, and say how to fix what is wrong",
        .details =
            "Run it as the user, and with the environment, that your jobs have. The job is one\n"
            "process, uses no network, and leaves nothing behind. The exit status is 1 if\n"
            "something is broken, and 0 if there are only warnings.",
        .examples = {{"doctor", "Is this node ready?"},
                     {"doctor --mpi /opt/mpich/lib/libmpi.so", "With another MPI"},
                     {"doctor --format json", "For a node health check"}}};
  }

  void Declare(Options& options) override {
    options.Value("--mpi", "LIBRARY", IntoNonEmpty(mpi_),
                  "The MPI library to record, or 'none' for UCX alone\n"
                  "(default: that of the mpiexec on the PATH)");
    DeclareFormat(options, format_);
  }

  int Run(Output& out) override {
    os::OccupyStandardStreams();
    std::signal(SIGCHLD, SIG_DFL);  // If it were ignored, children would leave no status.
    std::signal(SIGXFSZ, SIG_IGN);  // Then `ulimit -f` is an error with a name.
    Examine(out);
    const Health worst = std::ranges::max(checks_, {}, &Check::health).health;
    format_ == Format::kJson ? WriteAll(worst, out) : PrintSummary(out);
    return worst == Health::kBroken ? kCouldNot : kAnswered;
  }

 private:
  void Examine(Output& out) {
    const Check agent = doctor::CheckAgent();
    Add({agent, doctor::CheckDaemon()}, out);
    Add(doctor::CheckSettingsFile(), out);
    Add(doctor::CheckVariables(), out);
    Add({doctor::CheckSharedMemory(), doctor::CheckSegments()}, out);
    Add({doctor::CheckPidfds(), doctor::CheckClock()}, out);
    Add(doctor::CheckContainer(), out);
    Add(doctor::CheckGpus(), out);
    std::optional<doctor::Service> service;
    Add({doctor::CheckService(service)}, out);
    if (service) Add({doctor::CheckServiceWorkPath(*service)}, out);
    Add(doctor::CheckOwnWorkPath(service), out);
    if (agent.health == Health::kOk) Add(doctor::CheckRecording(service, mpi_), out);
  }

  // Text goes out at once, since the next check may wait for its deadline.
  void Add(const Checks& checks, Output& out) {
    checks_.insert(checks_.end(), checks.begin(), checks.end());
    if (format_ == Format::kJson) return;
    for (const Check& check : checks) {
      out.Print("{:<9}{:<14}{}\n", Name(check.health), check.name, model::Printable(check.message));
      if (!check.fix.empty()) out.Print("{:<23}{}\n", "", model::Printable(check.fix));
    }
    out.Flush();
  }

  void PrintSummary(Output& out) const {
    const auto broken = std::ranges::count(checks_, Health::kBroken, &Check::health);
    const auto warnings = std::ranges::count(checks_, Health::kWarning, &Check::health);
    out.Print("\n{} broken, {}.\n", broken == 0 ? "Nothing is" : std::to_string(broken),
              warnings == 0 ? "no warnings" : model::CountText(warnings, "warning"));
  }

  void WriteAll(Health worst, Output& out) const {
    JsonWriter json(out);
    json.Object([&] {
      json.Member("status", Name(worst));
      json.Member("version", UCTRACE_VERSION);
      json.Key("checks").Objects(checks_, [&](const Check& check) {
        json.Member("name", check.name);
        json.Member("status", Name(check.health));
        json.Member("message", check.message);
        json.Member("fix", check.fix.empty() ? std::nullopt : std::optional(check.fix));
      });
    });
  }

  std::string mpi_;
  Format format_ = Format::kText;
  Checks checks_;
};

}  // namespace

std::unique_ptr<Command> MakeDoctor() { return std::make_unique<Doctor>(); }

}  // namespace uctrace::cli
