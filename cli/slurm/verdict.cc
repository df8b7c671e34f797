#include "cli/slurm/verdict.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <thread>

#include "analysis/caveats.h"
#include "analysis/diagnosis.h"
#include "cli/views/caveat_report.h"
#include "cli/views/clocks.h"
#include "cli/views/diagnosis.h"
#include "jobs/jobs.h"
#include "jobs/node_settings.h"
#include "jobs/slurm/controller.h"
#include "jobs/slurm/notes.h"
#include "model/text.h"
#include "os/fd.h"
#include "store/catalog/failure.h"
#include "store/catalog/job_ids.h"

namespace uctrace::cli {
namespace {

// Other nodes may still be ending their ranks, or writing the dumps.
constexpr std::chrono::seconds kOtherNodesPause{1};
constexpr int kMostPauses = 3;

// The job's launches that can be seen without asking another node.
std::vector<store::JobEntry> LaunchesHere(const EndedJob& job) {
  Result<store::Catalog> catalog = jobs::List({});
  if (!catalog) return {};
  std::erase_if(catalog->jobs, [&](const store::JobEntry& launch) {
    return store::SlurmNumberOf(launch) != job.number;
  });
  return std::move(catalog->jobs);
}

// "4711_3" of "4711_3.0-9f3a".
std::string AllocationOf(const std::string& id) { return id.substr(0, id.find_first_of(".-")); }

// A user may name any file, so nothing here waits for a pipe or creates a file.
Status AppendToStandardError(const EndedJob& job, const std::string& text) {
  std::string path = jobs::ShownField(job.number, "StdErr", "\n");
  // From Slurm 25.11 on, it is empty for a job whose errors go to its output.
  if (path.empty()) path = jobs::ShownField(job.number, "StdOut", "\n");
  if (path.empty()) return Ok{};  // It is no batch job.
  if (const size_t at = path.find("%N"); at != std::string::npos) path.replace(at, 2, job.node);
  const os::ScopedFd file(
      open(path.c_str(), O_WRONLY | O_APPEND | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
  struct stat status {};
  if (!file || fstat(file.get(), &status) != 0) return os::SystemError("cannot open " + path);
  errno = ENOSPC;  // A short write sets none.
  if (S_ISREG(status.st_mode) && write(file.get(), text.data(), text.size()) != std::ssize(text)) {
    return os::SystemError("cannot write " + path);
  }
  return Ok{};
}

class Examination {
 public:
  explicit Examination(const EndedJob& job) : job_(job), id_(job.number) {
    const std::vector<store::JobEntry> here = LaunchesHere(job);
    recorded_here_ = !here.empty();
    failed_here_ = std::ranges::any_of(here, store::HasFailed);
    if (recorded_here_) id_ = AllocationOf(here.back().id);
  }

  Status Run() {
    Status noted = recorded_here_ ? NoteNodes() : Ok{};
    if (!remote_ && !failed_here_) return noted;
    Result<Answer> answer = Ask();
    if (!answer && remote_ && failed_here_) {
      remote_ = false;  // No node answers, but what lies here may tell enough.
      answer = Ask();
    }
    if (!recorded_here_) {
      if (!answer) return Ok{};  // Most likely the job ran no MPI.
      if (answer->id.starts_with(job_.number + "_")) {
        // One task has the array's own number, which would stand for all of them.
        id_ += "_" + jobs::ShownField(job_.number, "ArrayTaskId", " \n");
        answer = Ask();
        if (!answer) return Ok{};
      }
      id_ = AllocationOf(answer->id);
      noted = NoteNodes();
    }
    for (int pause = 0; pause < kMostPauses && answer && !answer->whole && HasFailed(*answer);
         ++pause) {
      std::this_thread::sleep_for(kOtherNodesPause);
      answer = Ask();
    }
    if (!answer) return answer.error();
    const Status told = HasFailed(*answer) ? Tell(*answer) : Ok{};
    return told ? noted : told;
  }

 private:
  struct Answer {
    std::string id;
    analysis::FindingKind verdict = analysis::FindingKind::kHealthy;
    bool whole = false;
    std::string text;  // As `diagnose` prints it, after its notes.
  };

  // Ranks that cannot be seen from here are no reason to alarm anyone.
  bool HasFailed(const Answer& answer) const {
    using enum analysis::FindingKind;
    if (answer.verdict != kInconclusive) return answer.verdict != kHealthy;
    return failed_here_ || answer.whole;
  }

  Status NoteNodes() const {
    Status written = jobs::WriteSlurmNote(id_ + ".nodes", job_.nodes + "\n");
    if (!written || id_ == job_.number) return written;
    return jobs::WriteSlurmNote(job_.number + ".nodes", job_.nodes + "\n");
  }

  Result<Answer> Ask() const {
    std::string notes;
    const jobs::Observer before = jobs::SetObserver(
        {[&](std::string_view note) { notes += "uctrace: " + model::Printable(note) + "\n"; }});
    Result<Answer> answer = Diagnose();
    jobs::SetObserver(before);
    if (answer) answer->text.insert(0, notes);
    return answer;
  }

  Result<Answer> Diagnose() const {
    jobs::Query query{.id = id_};
    if (remote_) {
      Result<std::vector<jobs::Host>> hosts = jobs::ParseHostList(job_.nodes);
      if (!hosts) return hosts.error();
      query.nodes.hosts = std::move(*hosts);
    }
    const Result<jobs::LoadedJob> loaded = jobs::Load(query, {.earlier = true});
    if (!loaded) return loaded.error();
    const model::Job& job = loaded->job;
    NoteCaveats(job);
    const analysis::Diagnosis diagnosis = analysis::Diagnose(job);
    Output text = Output::InMemory();
    PrintHeadingAndClocks(*loaded, diagnosis.clocks, text);
    text.Write("\n");
    PrintDiagnosis(job, diagnosis, text);
    return Answer{job.id, diagnosis.verdict.kind, analysis::MissingRanks(job).empty(), text.held()};
  }

  Status Tell(const Answer& answer) const {
    const std::string text = fmt::format(
        "\nuctrace: the verdict on job {}\n{}uctrace: again: uctrace-ctl diagnose --job {}\n", id_,
        answer.text, answer.id);
    Status saved = jobs::WriteSlurmNote(id_ + ".verdict", text);
    if (jobs::TakeSlurmNote(answer.id + ".told") == Name(answer.verdict)) return saved;
    const Status appended = AppendToStandardError(job_, text);
    return appended ? saved : appended;
  }

  const EndedJob& job_;
  bool remote_ = !jobs::NodeSettings().remote.tls_ca.empty();
  std::string id_;  // As users know it: "4711_3".
  bool recorded_here_ = false;
  bool failed_here_ = false;
};

}  // namespace

Status GiveVerdict(const EndedJob& job) { return Examination(job).Run(); }

}  // namespace uctrace::cli
