// Records sample jobs, and looks for their messages in each layer of the dumps.
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <sstream>

#include "cli/doctor/checks.h"
#include "cli/doctor/sample_job.h"
#include "cli/doctor/sample_rank.h"
#include "config/variables.h"
#include "model/facts.h"
#include "model/text.h"
#include "os/deadline.h"
#include "os/fd.h"

namespace uctrace::cli::doctor {
namespace {

namespace fs = std::filesystem;
using model::Process;
using Libraries = std::vector<std::string>;
using SampleOutcome = Sample::Outcome;

constexpr char kUcxLibrary[] = "libucp.so.0";
constexpr char kReport[] = "Mend the other faults first. If there are none, report this as a bug.";
constexpr char kInstallUcx[] = "Install UCX 1.11 or a later 1.x as a shared library (libucx0).";

// Those beside the launcher on the PATH, which is where a site's modules put them, and then the
// loader's own choice.
Libraries MpiLibraries() {
  Libraries names = {"libmpi.so.40", "libmpi.so.12", "libmpich.so.12"};
  Libraries libraries;
  std::istringstream path{std::string(config::OwnVariable("PATH"))};
  for (std::string folder; std::getline(path, folder, ':');) {
    std::error_code absent;
    const fs::path launcher = fs::canonical(fs::path(folder) / "mpiexec", absent);
    if (absent) continue;
    if (launcher.filename().native().find("hydra") != std::string::npos) {
      std::ranges::reverse(names);
    }
    const fs::path prefix = launcher.parent_path().parent_path();
    for (const char* lib : {"lib", "lib64", "lib/release"}) {
      for (const std::string& name : names) libraries.push_back(prefix / lib / name);
    }
    break;
  }
  libraries.insert(libraries.end(), names.begin(), names.end());
  return libraries;
}

// Open MPI takes UCX by itself only for such an adapter, which the sample job must not use.
bool HasMellanoxAdapter() {
  std::error_code error;
  for (fs::directory_iterator entry("/sys/class/infiniband", error), end; entry != end;
       entry.increment(error)) {
    if (entry->path().filename().native().starts_with("mlx")) return true;
  }
  return false;
}

// MPICH aligns its version with blanks.
std::string MpiVersion(const Process& process) {
  std::istringstream words{std::string(process.Fact(fact::kMpiVersion))};
  std::string version;
  for (std::string word; words >> word;) {
    if (word != "Version:") version += (version.empty() ? "" : " ") + word;
  }
  return version;
}

size_t CountSends(const Process& process, Layer layer) {
  return std::ranges::count_if(process.events, [&](const model::Event& event) {
    const std::string& name = process.op(event.op).name;
    if (event.layer != layer || event.bytes < kSampleBytes) return false;
    return name == "MPI_Send" || name.starts_with("ucp_tag_send") || name.starts_with("uct_ep_am");
  });
}

// Whether it went so far as to open a transport.
bool UsesUcx(const Process& process) { return process.interfaces.size() > 1; }

Check CheckLayer(const Process& process, Layer layer, const char* state_fact,
                 const std::string& library, const char* if_unsupported) {
  const std::string name(model::Name(layer));
  const std::string_view state = process.Fact(state_fact);
  if (!state.empty() && state != fact::kRecorded) {
    return {name, Health::kWarning, fmt::format("not recorded: {}", state), if_unsupported};
  }
  const size_t sends = CountSends(process, layer);
  const std::string message =
      fmt::format("the dump has {} of the {} sends through {}", sends, kSampleMessages, library);
  if (sends == kSampleMessages) return {name, Health::kOk, message};
  return {name, Health::kBroken, message, kReport};
}

int KernelSetting(const std::string& name) {
  const std::string text = os::TryReadFile("/proc/sys/kernel/" + name).value_or("0");
  return static_cast<int>(std::strtol(text.c_str(), nullptr, 10));
}

std::string FixForSampling() {
  return KernelSetting("perf_event_paranoid") > 2
             ? "Run as root: sysctl kernel.perf_event_paranoid=2"
             : "Allow perf_event_open in the seccomp, AppArmor or SELinux policy that applies "
               "here.";
}

std::string FixForReading() {
  const int scope = KernelSetting("yama/ptrace_scope");
  return scope == 0 ? "Allow ptrace in the seccomp, AppArmor or SELinux policy that applies here."
         : scope == 3
             ? "Yama forbids ptrace until a reboot. Set kernel.yama.ptrace_scope=0 in sysctl.d."
             : "Yama restricts ptrace. Run as root: sysctl kernel.yama.ptrace_scope=0";
}

Check CheckStacks(const Process& live) {
  const auto note = std::ranges::find_if(
      live.dump.notes, [](const std::string& text) { return text.starts_with("no stacks"); });
  if (!live.dump.stacks.empty() && note == live.dump.notes.end()) {
    return {"stacks", Health::kOk, "a living rank was dumped with its stacks"};
  }
  const std::string cause = note == live.dump.notes.end() ? "no stacks" : *note;
  return {"stacks", Health::kWarning, "a hung rank's dump has its MPI calls, but " + cause,
          cause.find("perf_event_open") != std::string::npos ? FixForSampling() : FixForReading()};
}

class Examination {
 public:
  explicit Examination(const std::optional<Service>& service) : service_(service) {}

  Checks Run(const std::string& mpi) {
    if (mpi != kNoMpi) ExamineMpi(mpi);
    if (!ucx_checked_ && !recording_failed_) ExamineUcx();
    if (first_) ExamineDumps(*first_);
    return std::move(checks_);
  }

 private:
  // Says what is wrong unless the job was recorded or found no library.
  Sample Try(const SampleJob& job) {
    Sample sample = Record(job);
    if (sample.outcome == SampleOutcome::kRecorded && !first_) first_ = sample;
    if (sample.outcome == SampleOutcome::kNotRecorded) {
      checks_.push_back({"recording", Health::kBroken, sample.trouble, kReport});
      recording_failed_ = true;
    }
    if (sample.outcome == SampleOutcome::kNoScratch) {
      checks_.push_back({"recording", Health::kWarning, "not tested: " + sample.trouble,
                         "Set TMPDIR to a directory with room that you can write to."});
      recording_failed_ = true;
    }
    if (sample.outcome != SampleOutcome::kJobFailed) return sample;
    SampleJob bare = job;
    bare.with_agent = false;
    bare.variables["LD_PRELOAD"] = "";
    const std::string what = job.kind == kWithMpi ? "MPI" : "UCX";
    const std::string name = job.kind == kWithMpi ? "mpi" : "ucp";
    if (Record(bare).outcome == SampleOutcome::kJobFailed) {
      checks_.push_back(
          {name, Health::kWarning,
           fmt::format("not tested: a lone {} rank fails here also without uctrace ({})", what,
                       sample.trouble),
           fmt::format("Check the installation of {}, and its variables.", what)});
    } else {
      checks_.push_back(
          {name, Health::kBroken,
           fmt::format("a lone {} rank fails only with the agent ({})", what, sample.trouble),
           kReport});
    }
    return sample;
  }

  void ExamineMpi(const std::string& named) {
    SampleJob job = {kWithMpi, {named}, {}, service_};
    if (named.empty()) {
      job.libraries = os::WithTimeout(kTimeout, MpiLibraries).value_or(Libraries{"libmpi.so"});
    }
    if (HasMellanoxAdapter() || !config::OwnVariable("OMPI_MCA_pml_ucx_tls").empty()) {
      job.variables = {{"OMPI_MCA_pml_ucx_tls", "any"}, {"OMPI_MCA_pml_ucx_devices", "any"}};
    }
    const Sample sample = Try(job);
    if (sample.outcome == SampleOutcome::kNoLibrary) {
      checks_.push_back({"mpi", named.empty() ? Health::kWarning : Health::kBroken,
                         named.empty() ? "no MPI library was found" : named + ": " + sample.trouble,
                         "Put your MPI's mpiexec on the PATH, or name its library with --mpi."});
    }
    if (!sample.ended) return;
    const Process& process = *sample.ended;
    checks_.push_back(CheckLayer(process, Layer::kMpi, fact::kMpiLayer, MpiVersion(process),
                                 "Use an MPI with the ABI of Open MPI or MPICH."));
    ExamineUseOfUcx(job, process);
  }

  void ExamineUseOfUcx(SampleJob job, const Process& process) {
    for (const model::Module& module : process.modules) {
      if (module.path.find("/libucp.so") != std::string::npos) ucx_ = {module.path, kUcxLibrary};
    }
    const std::string_view ucp = process.Fact(fact::kUcpLayer);
    if (!ucp.empty() && ucp != fact::kRecorded) return ExamineUcxLayers(process);
    if (UsesUcx(process)) {
      checks_.push_back({"mpi-over-ucx", Health::kOk, "MPI runs over UCX"});
      // MPICH delivers a rank's messages to itself without it.
      if (CountSends(process, Layer::kUcp) > 0) ExamineUcxLayers(process);
      return;
    }
    Check check = {"mpi-over-ucx", Health::kWarning,
                   "MPI does not use a shared UCX here, so only the MPI layer is recorded",
                   "For all three layers, use an MPI that was built with a shared UCX."};
    if (process.Fact(fact::kMpiAbi) != "openmpi") return checks_.push_back(check);
    job.variables = {{"OMPI_MCA_pml", "ucx"},
                     {"OMPI_MCA_pml_ucx_tls", "any"},
                     {"OMPI_MCA_pml_ucx_devices", "any"}};
    const Sample forced = Record(job);
    const bool helps = forced.ended && UsesUcx(*forced.ended);
    if (helps) {
      check.fix = "Run: export";
      for (const auto& [name, value] : job.variables) check.fix += " " + name + "=" + value;
    }
    checks_.push_back(check);
    if (helps) ExamineUcxLayers(*forced.ended);
  }

  void ExamineUcx() {
    const Sample sample = Try({kWithUcx, ucx_, {}, service_});
    if (sample.ended) ExamineUcxLayers(*sample.ended);
    if (sample.outcome != SampleOutcome::kNoLibrary) return;
    checks_.push_back({"ucp", Health::kWarning, "no UCX library was found", kInstallUcx});
    if (first_) return;
    checks_.push_back({"recording", Health::kWarning, "not tested: no job could be run",
                       "Run doctor again where an MPI or UCX can be loaded."});
  }

  void ExamineUcxLayers(const Process& process) {
    const std::string ucx = fmt::format("UCX {}", process.Fact(fact::kUcxVersion));
    checks_.push_back(CheckLayer(process, Layer::kUcp, fact::kUcpLayer, ucx, kInstallUcx));
    checks_.push_back(CheckLayer(process, Layer::kUct, fact::kUctLayer, ucx, kInstallUcx));
    ucx_checked_ = true;
  }

  void ExamineDumps(const Sample& sample) {
    const std::string_view version = sample.ended->Fact(fact::kAgentVersion);
    if (version == UCTRACE_VERSION) {
      checks_.push_back({"recording", Health::kOk,
                         fmt::format("a job was recorded, dumped by {} and read back",
                                     service_ ? "the node's daemon" : "a private daemon")});
    } else {
      checks_.push_back(
          {"recording", Health::kWarning,
           fmt::format("the agent is version {}, but uctrace-ctl is " UCTRACE_VERSION, version),
           "Take any other libuctrace.so out of LD_PRELOAD, or install uctrace again."});
    }
    checks_.push_back(CheckStacks(*sample.live));
  }

  const std::optional<Service>& service_;
  Libraries ucx_ = {kUcxLibrary};
  bool ucx_checked_ = false;
  bool recording_failed_ = false;
  std::optional<Sample> first_;  // That was recorded.
  Checks checks_;
};

}  // namespace

Checks CheckRecording(const std::optional<Service>& service, const std::string& mpi) {
  return Examination(service).Run(mpi);
}

}  // namespace uctrace::cli::doctor
