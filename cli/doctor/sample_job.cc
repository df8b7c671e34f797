#include "cli/doctor/sample_job.h"

#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <atomic>
#include <csignal>
#include <sstream>

#include "cli/doctor/sample_rank.h"
#include "cli/run/environment.h"
#include "config/variables.h"
#include "jobs/local/daemons.h"
#include "model/text.h"
#include "os/deadline.h"
#include "os/process_handle.h"
#include "os/spawn.h"
#include "recorder/clock.h"
#include "recorder/segment_names.h"
#include "store/store.h"

namespace uctrace::cli::doctor {
namespace {

namespace fs = std::filesystem;
using Outcome = Sample::Outcome;

constexpr std::chrono::milliseconds kPause{10};
constexpr uint64_t kScratchBytes = 8 << 20;
constexpr std::array kStopSignals = {SIGINT, SIGTERM, SIGHUP};

// With these it would take itself for a rank of the job that `doctor` runs in.
constexpr std::array<std::string_view, 9> kLauncherPrefixes = {
    "PMI",   "OMPI_COMM_", "OMPI_MCA_ess", "OMPI_MCA_orte_", "OMPI_MCA_pmix",
    "HYDRA", "SLURM_",     "ALPS_",        "FLUX_"};

// No transport that would use a network interface, and no helper process that would listen on one.
constexpr std::array kFixedVariables = {
    std::pair("UCX_TLS", "self"), std::pair("UCX_NET_DEVICES", "all"),
    std::pair("FI_PROVIDER", "shm"), std::pair("I_MPI_FABRICS", "shm"),
    std::pair("OMPI_MCA_btl", "self"), std::pair("OMPI_MCA_mtl", "^ofi,psm,psm2,portals4"),
    std::pair("OMPI_MCA_ess_singleton_isolated", "1"), std::pair("HWLOC_COMPONENTS", "-gl"),
    // The settings of these are checked apart.
    std::pair("UCTRACE_DISABLE", "0"), std::pair("UCTRACE_EXIT_DUMPS", "1"),
    std::pair("UCTRACE_STALL_TIMEOUT", "0"), std::pair("UCTRACE_LOG", "1")};

std::atomic<int> stop_signal = 0;

class DeferredStop {
 public:
  DeferredStop() {
    for (size_t i = 0; i < kStopSignals.size(); ++i) {
      before_[i] = std::signal(kStopSignals[i], [](int signal) { stop_signal = signal; });
      if (before_[i] == SIG_IGN) std::signal(kStopSignals[i], SIG_IGN);
    }
  }
  ~DeferredStop() {
    for (size_t i = 0; i < kStopSignals.size(); ++i) std::signal(kStopSignals[i], before_[i]);
    if (stop_signal != 0) std::raise(stop_signal);
  }

 private:
  std::array<void (*)(int), kStopSignals.size()> before_{};
};

template <typename Work>
auto InTime(const char* what, Work work) -> decltype(work()) {
  return os::WithTimeout(kLongTimeout, std::move(work))
      .value_or(Error{fmt::format("{} took over {} s", what, kLongTimeout.count())});
}

Result<fs::path> MakeScratch() {
  const std::string named(config::OwnVariable("TMPDIR"));
  for (const std::string& parent : {named, std::string("/tmp"), std::string("/var/tmp")}) {
    std::error_code error;
    const fs::space_info space = fs::space(parent, error);
    const bool full = space.capacity != 0 && space.available < kScratchBytes;
    if (full || !parent.starts_with('/')) continue;
    std::string path = parent + "/uctrace-doctor.XXXXXX";
    if (mkdtemp(path.data()) != nullptr) return fs::path(path);
  }
  return Error{"none of $TMPDIR, /tmp and /var/tmp has room and can be written"};
}

// The first line that tells of trouble, after ": ".
std::string Complaint(int output) {
  lseek(output, 0, SEEK_SET);
  std::istringstream lines(os::ReadAll(output));
  for (std::string line; std::getline(lines, line);) {
    const bool is_log = line.starts_with("uctrace[");
    if (is_log ? line.find("not recording") == std::string::npos
               : line.find_first_not_of("- ") == std::string::npos) {
      continue;
    }
    return ": " + line.substr(is_log ? line.find(' ') + 1 : 0, 300);
  }
  return "";
}

class Recording {
 public:
  Recording(const SampleJob& job, fs::path scratch) : job_(job), scratch_(std::move(scratch)) {
    run_.id = "doctor-" + jobs::RandomName();
    // Under a scheduler, a job's /tmp may not be the one that the service sees.
    work_path_ = job.service ? fs::path(job.service->work_path) / ("." + run_.id) : scratch_;
  }

  ~Recording() {
    // A private daemon leaves by itself, and must not find its work path gone before that.
    const auto deadline = os::Clock::now() + kTimeout;
    while (own_daemon_.known() && !own_daemon_.Ended() && os::Clock::now() < deadline) {
      std::this_thread::sleep_for(kPause);
    }
    RemoveSegment();
    os::WithTimeout(kTimeout, [scratch = scratch_, work_path = work_path_, dumps = dumps_] {
      std::error_code ignored;
      // The service may have preferred its own work path.
      for (const fs::path& dump : dumps) fs::remove_all(dump, ignored);
      for (const fs::path& dump : dumps) fs::remove(dump.parent_path(), ignored);
      fs::remove_all(work_path, ignored);
      return fs::remove_all(scratch, ignored);
    });
  }

  Sample Run() {
    if (const Status joined = JoinDaemon(); !joined) return {.trouble = joined.error().message};
    os::ScopedFd channel;
    const Status started = Start(channel);
    const bool ready = started && AwaitMessages(channel.get());
    const Result<model::Process> live = ready ? DumpLive() : Error{};
    const bool hung = started && !ready && !os::WaitReadable(channel.get(), os::Clock::now());
    channel.Reset();
    const auto grace = hung ? std::chrono::seconds(0) : kLongTimeout;
    const int status = started ? os::Reap(pid_, os::Clock::now() + grace) : 0;
    const Result<model::Process> ended = End(status);

    if (!started) return {.trouble = started.error().message};
    if (WIFEXITED(status) && WEXITSTATUS(status) == kNoLibraryStatus && !ready) {
      return {Outcome::kNoLibrary, "it does not load" + Complaint(output_.get())};
    }
    if (!ready || status != 0) return {Outcome::kJobFailed, HowItFailed(hung, status)};
    if (!ended) return {.trouble = ended.error().message};
    if (!live) return {.trouble = live.error().message};
    return {Outcome::kRecorded, "", *live, *ended};
  }

 private:
  Status JoinDaemon() {
    if (job_.service) {
      address_ = job_.service->address;
      return jobs::DaemonClient(address_).BeginRun(run_, kTimeout);
    }
    Result<jobs::DaemonClient> daemon = jobs::JoinPrivateDaemon(run_.id, scratch_, run_);
    if (!daemon) return daemon.error();
    address_ = daemon->address();
    if (const auto info = daemon->GetInfo(kTimeout)) own_daemon_ = os::ProcessHandle(info->pid);
    return Ok{};
  }

  std::vector<std::string> Variables() const {
    Environment environment;
    // That the agent is missing has been reported.
    if (job_.with_agent) static_cast<void>(environment.PreloadAgent());
    std::map<std::string, std::string> own = job_.variables;
    own.insert(kFixedVariables.begin(), kFixedVariables.end());
    own.insert({{"TMPDIR", scratch_},
                {config::kWorkPathVariable, work_path_},
                {config::kRunIdVariable, run_.id},
                {config::kSocketVariable, address_}});
    std::vector<std::string> entries = environment.entries();
    std::erase_if(entries, [&](const std::string& entry) {
      const auto begins = [&](std::string_view prefix) { return entry.starts_with(prefix); };
      return own.contains(entry.substr(0, entry.find('='))) ||
             std::ranges::any_of(kLauncherPrefixes, begins);
    });
    for (const auto& [name, value] : own) entries.push_back(name + "=" + value);
    return entries;
  }

  Status Start(os::ScopedFd& channel) {
    os::ScopedFd theirs;
    if (!output_ || !os::TrySocketPair(SOCK_STREAM, channel, theirs)) {
      return os::SystemError("cannot start the sample job");
    }
    std::vector<std::string> words = {"uctrace-ctl", kSampleRankFlag, job_.kind};
    words.insert(words.end(), job_.libraries.begin(), job_.libraries.end());
    const Result<pid_t> child =
        os::Spawn({"/proc/self/exe", words, theirs.get(), output_.get(), Variables()});
    if (!child) return child.error();
    pid_ = *child;
    return Ok{};
  }

  static bool AwaitMessages(int channel) {
    const auto deadline = os::Clock::now() + kLongTimeout;
    while (stop_signal == 0 && os::Clock::now() < deadline) {
      char byte = 0;
      if (os::WaitReadable(channel, os::Clock::now() + kPause)) return read(channel, &byte, 1) == 1;
    }
    return false;
  }

  Result<model::Process> DumpLive() {
    const model::DumpRequest request{.pid = pid_};
    const Result<model::Reports> reply = InTime("a dump", [address = address_, request] {
      return jobs::DaemonClient(address).Dump(request);
    });
    if (!reply) return reply.error();
    if (reply->empty()) return Error{"the job did not register with the daemon"};
    return ReadBack(reply->front());
  }

  Result<model::Process> End(int status) {
    const model::RunEnd request{run_.id, pid_, status};
    const Result<model::RunOutcome> reply = InTime("the last dump", [address = address_, request] {
      return jobs::DaemonClient(address).EndRun(request);
    });
    if (!reply) return reply.error();
    if (reply->ended.empty()) return Error{"the job left no record" + Complaint(output_.get())};
    return ReadBack(reply->ended.front());
  }

  Result<model::Process> ReadBack(const model::Report& report) {
    if (report.directory.empty()) return Error{"no dump was written: " + report.error};
    const fs::path dump = report.directory;
    dumps_.push_back(dump);
    return InTime("reading the dump",
                  [dump] { return store::LoadProcess(dump, recorder::Parts::kTablesAndRings); });
  }

  std::string HowItFailed(bool hung, int status) const {
    const model::Death death = WIFEXITED(status) ? model::Death{.exit_code = WEXITSTATUS(status)}
                                                 : model::Death{.signal = WTERMSIG(status)};
    return (hung ? fmt::format("hung for {} s", kLongTimeout.count()) : model::DeathText(death)) +
           Complaint(output_.get());
  }

  // One is left if its dump failed. An older one with this pid is another process's record.
  void RemoveSegment() const {
    const std::string prefix = fmt::format("{}{}.", recorder::SegmentPrefixOf(geteuid()), pid_);
    std::error_code error;
    for (fs::directory_iterator entry(recorder::kSegmentFolder, error), end; entry != end;
         entry.increment(error)) {
      const std::string name = entry->path().filename();
      if (name.starts_with(prefix) && std::strtoull(&name[prefix.size()], nullptr, 10) >= began_) {
        unlink(entry->path().c_str());
      }
    }
  }

  const SampleJob& job_;
  const fs::path scratch_;
  fs::path work_path_;
  const uint64_t began_ = recorder::ReadNs(CLOCK_REALTIME);
  const os::ScopedFd output_{memfd_create("output", MFD_CLOEXEC)};
  model::RunBegin run_;
  std::string address_;
  os::ProcessHandle own_daemon_;
  pid_t pid_ = 0;
  std::vector<fs::path> dumps_;
};

}  // namespace

Sample Record(const SampleJob& job) {
  const DeferredStop deferred;
  const Result<fs::path> scratch = InTime("making a directory in $TMPDIR", MakeScratch);
  if (!scratch) return {Outcome::kNoScratch, scratch.error().message};
  return Recording(job, *scratch).Run();
}

}  // namespace uctrace::cli::doctor
