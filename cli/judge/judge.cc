#include "cli/judge/judge.h"

#include <sys/prctl.h>

#include <algorithm>
#include <csignal>

#include "analysis/caveats.h"
#include "cli/judge/tell.h"
#include "cli/views/diagnosis.h"
#include "config/settings.h"
#include "config/variables.h"
#include "jobs/observer.h"
#include "jobs/site/rows.h"
#include "jobs/slurm/controller.h"
#include "jobs/waiting_tables.h"
#include "model/text.h"
#include "os/credentials.h"
#include "os/helper.h"
#include "os/host_name.h"
#include "os/message.h"
#include "recorder/clock.h"
#include "store/catalog/failure.h"
#include "store/catalog/job_ids.h"

namespace uctrace::cli {
namespace {

using analysis::Outlook;
using JudgeKind = model::JudgeTask::Kind;

// Ranks on other nodes may have started so much earlier, by their clocks.
constexpr model::DurationNs kEarliestStart = 600 * config::kSecond;
constexpr std::chrono::seconds kNodeTimeout{5};

class Judge {
 public:
  explicit Judge(const model::JudgeTask& task)
      : task_(task), query_{.id = task.key, .since = task.start_time - kEarliestStart} {
    if (task.nodes.empty()) return;
    query_.nodes = {.port = task.port, .authority = task.authority, .timeout = kNodeTimeout};
    const Result<std::vector<jobs::Host>> hosts = jobs::ReadHosts(task.nodes);
    // Without MUNGE, a shared work path is all there is.
    if (hosts && jobs::MungeCredential()) query_.nodes.hosts = *hosts;
  }

  model::Judgement Run() && {
    const std::filesystem::path work_path = task_.work_paths.front();
    if (task_.kind == JudgeKind::kShare || task_.kind == JudgeKind::kUnshare) {
      Note(jobs::ShareTables(work_path, task_.key, task_.tables));
    }
    if (task_.kind == JudgeKind::kLook) Look();
    if (task_.kind == JudgeKind::kConclude) Conclude();
    if (task_.kind == JudgeKind::kCancel) Cancel();
    if (task_.kind == JudgeKind::kRebuild) Rebuild();
    judgement_.cpu = static_cast<model::DurationNs>(recorder::ReadNs(CLOCK_PROCESS_CPUTIME_ID));
    return std::move(judgement_);
  }

 private:
  void Note(const Status& status) {
    if (!status) judgement_.warnings.push_back(status.error().message);
  }

  // If no node answers, what lies here may tell enough.
  template <typename Ask>
  auto Anywhere(const Ask& ask) {
    auto answer = ask();
    if (answer || !query_.nodes.has_nodes()) return answer;
    Note(answer.error());
    query_.nodes.hosts.clear();
    return ask();
  }

  std::optional<store::JobEntry> TryFind() {
    const Result<store::Catalog> catalog = Anywhere([&] { return jobs::List(query_); });
    const auto found = catalog ? store::FindJob(*catalog, task_.key) : catalog.error();
    return found ? std::optional(**found) : std::nullopt;
  }

  std::vector<model::Process> ProcessesOf(const jobs::HeldTables& tables) const {
    return jobs::ProcessesOf(tables, task_.key, query_.since);
  }

  // Whether the living ranks' tables, or the end of another, are worth the dumps of a diagnosis.
  bool GivesCause(const jobs::HeldTables& shared) {
    jobs::HeldTables tables = task_.tables;
    if (const auto cluster = jobs::Cluster::OpenFor(query_.nodes, ""); cluster && *cluster) {
      std::ranges::move(jobs::AskForTables(**cluster, task_.key), std::back_inserter(tables));
    }
    tables.insert(tables.end(), shared.begin(), shared.end());
    model::Job job{.processes = ProcessesOf(tables)};
    std::ranges::stable_sort(job.processes, {}, &model::Process::rank);
    bool has_spawned = false;  // Only dumps are numbered across worlds.
    for (const model::Process& process : job.processes) {
      job.world_size = std::max(job.world_size, process.world_size);
      has_spawned |= model::SpawnOf(process) != 0;
    }
    job.earlier.resize(job.processes.size());
    const Outlook outlook =
        job.processes.empty() || has_spawned ? Outlook::kOpen : analysis::Diagnose(job).outlook;
    seems_hopeless_ = outlook == Outlook::kHopeless;
    if (!task_.announced.empty()) return seems_hopeless_;
    if (outlook != Outlook::kOpen || task_.has_failed_here) return true;
    if (analysis::MissingRanks(job).empty()) return false;
    const std::optional<store::JobEntry> entry = TryFind();
    return entry && store::HasFailed(*entry);
  }

  Result<jobs::LoadedJob> Load(const jobs::HeldTables& shared) {
    Result<jobs::LoadedJob> loaded =
        Anywhere([&] { return jobs::Load(query_, {.earlier = true}); });
    if (loaded) jobs::AddLiving(ProcessesOf(shared), loaded->job);
    if (!loaded) Note(loaded.error());
    return loaded;
  }

  void Give(const jobs::LoadedJob& loaded, const analysis::Diagnosis& diagnosis) {
    model::JobRow& row =
        judgement_.rows.emplace_back(jobs::JobRowOf(loaded.entry, loaded.job, diagnosis));
    if (row.verdict == model::kInconclusive && !task_.announced.empty())
      row.verdict = task_.announced;
    if (!row.failed || row.verdict == task_.announced) return;
    Output json = Output::InMemory();
    WriteDiagnosis(loaded.job, diagnosis, json);
    judgement_.json = json.held();
    if (task_.sets_comment) Note(TellSlurm(loaded, row));
  }

  void Look() {
    const jobs::HeldTables shared = jobs::SharedTables(task_.work_paths.front(), task_.key);
    if (!GivesCause(shared)) return;
    const Result<jobs::LoadedJob> loaded = Load(shared);
    if (!loaded) return;
    const analysis::Diagnosis diagnosis = analysis::Diagnose(loaded->job);
    if (diagnosis.outlook == Outlook::kOpen) return;
    judgement_.cancel =
        task_.may_cancel && seems_hopeless_ && diagnosis.outlook == Outlook::kHopeless;
    judgement_.told = TellJob(task_, *loaded, diagnosis, judgement_.cancel);
    Give(*loaded, diagnosis);
  }

  void Conclude() {
    const std::optional<store::JobEntry> entry = TryFind();
    if (!entry) return;
    if (task_.stands_by) return ConcludeForSilentNode(*entry);
    model::JobRow row = jobs::JobRowOf(*entry);
    row.cores_per_rank = task_.cores_per_rank;
    judgement_.others_run = row.running;
    const bool incomplete =
        row.running || row.ranks < row.world_size || (row.verdict.empty() && !row.failed);
    if ((incomplete && !task_.is_last_attempt) || (row.running && !row.failed)) return;
    if (!row.failed && !row.verdict.empty()) return judgement_.rows.push_back(row);
    const Result<jobs::LoadedJob> loaded =
        Load(jobs::SharedTables(task_.work_paths.front(), task_.key));
    if (loaded) Give(*loaded, analysis::Diagnose(loaded->job));
    if (!loaded) judgement_.rows.push_back(row);
    judgement_.rows.back().running = false;  // Nobody is going to look again.
  }

  void ConcludeForSilentNode(const store::JobEntry& entry) {
    if (std::ranges::count(entry.dumps, 0, &store::DumpEntry::rank) > 0) return;
    const Result<jobs::LoadedJob> loaded = Load({});
    if (!loaded || loaded->job.silent_hosts.empty()) return;
    Give(*loaded, analysis::Diagnose(loaded->job));
    judgement_.rows.back().running = false;
  }

  void Cancel() {
    if (task_.launcher != "slurm") return;
    query_.nodes.hosts.clear();
    const std::optional<store::JobEntry> entry = TryFind();
    if (!entry) return;
    const Status cancelled = jobs::CancelStep(store::SlurmStepOf(*entry));
    Note(cancelled);
    judgement_.cancel = static_cast<bool>(cancelled);
  }

  void Rebuild() {
    const std::string host = os::HostName();
    std::set<std::filesystem::path> paths(task_.work_paths.begin(), task_.work_paths.end());
    std::erase_if(
        paths, [](const std::filesystem::path& path) { return access(path.c_str(), R_OK) != 0; });
    const Result<store::Catalog> catalog = store::Scan({paths.begin(), paths.end()});
    const auto is_own = [&](const store::DumpEntry& dump) {
      return dump.host == host && dump.uid == geteuid() && dump.death;
    };
    // The daemon has seen for itself what ended after its start.
    const auto is_new = [&](const store::DumpEntry& dump) { return dump.time >= task_.start_time; };
    for (const store::JobEntry& job : catalog ? catalog->jobs : std::vector<store::JobEntry>()) {
      if (std::ranges::any_of(job.dumps, is_own) && std::ranges::none_of(job.dumps, is_new)) {
        judgement_.rows.push_back(jobs::JudgedRowOf(job));
      }
    }
  }

  const model::JudgeTask& task_;
  jobs::Query query_;
  bool seems_hopeless_ = false;
  model::Judgement judgement_;
};

}  // namespace

int RunJudge() {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  std::signal(SIGPIPE, SIG_IGN);
  const Result<std::string> message = os::ParentChannel().Receive(model::kLongestJudgeMessage);
  const auto task = message ? os::Unpack<model::JudgeTask>(*message) : std::nullopt;
  if (!task || task->work_paths.empty()) return 1;
  jobs::SetObserver({});
  program_invocation_name = const_cast<char*>("uctrace-ctl");  // In the command that it suggests.
  if (os::HasChangedUser()) setenv("HOME", os::EntryOfUser(geteuid()).home.c_str(), 1);
  setenv(config::kWorkPathVariable, task->work_paths.front().c_str(), 1);
  setenv(config::kSocketVariable, task->socket.c_str(), 1);
  if (!task->settings_file.empty()) setenv("UCTRACE_CONFIG", task->settings_file.c_str(), 1);
  return os::TellParent(os::Pack(Judge(*task).Run())) ? 0 : 1;
}

}  // namespace uctrace::cli
