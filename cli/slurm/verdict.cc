#include "cli/slurm/verdict.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <thread>

#include "cli/job_selection.h"
#include "cli/live/daemons.h"
#include "cli/live/node_settings.h"
#include "cli/slurm/notes.h"
#include "cli/slurm/tool.h"
#include "os/fd.h"
#include "store/failure.h"
#include "store/job_ids.h"

namespace uctrace::cli {
namespace {

using Words = std::vector<std::string>;

// The script around us has the limit that counts.
constexpr std::chrono::seconds kPatience{300};
// Other nodes may still be ending their ranks, or writing the dumps.
constexpr std::chrono::seconds kOtherNodesPause{1};
constexpr int kMostPauses = 3;

// The job's launches that can be seen without asking another node.
std::vector<store::JobEntry> LaunchesHere(const EndedJob& job) {
  Result<store::Catalog> catalog = JobSelection().Scan();
  if (!catalog) return {};
  std::erase_if(catalog->jobs, [&](const store::JobEntry& launch) {
    return store::SlurmNumberOf(launch) != job.number;
  });
  return std::move(catalog->jobs);
}

// The value of one line or word of `scontrol show job`; empty if it has none. For an array's
// number, that shows all its tasks.
std::string ShownField(const EndedJob& job, const std::string& name, const char* ends) {
  static const Result<ToolOutput> shown =
      RunTool({"scontrol", "show", "job", job.number}, kPatience);
  if (!shown) return "";
  const std::string text = "\n" + shown->out;
  const size_t begin = text.find("\nJobId=" + job.number + " ");
  const size_t field = text.find(" " + name + "=", begin);
  if (field >= text.find("\nJobId=", begin + 1)) return "";
  const size_t value = field + name.size() + 2;
  return text.substr(value, text.find_first_of(ends, value) - value);
}

// "4711_3" of "4711_3.0-9f3a".
std::string AllocationOf(const std::string& id) { return id.substr(0, id.find_first_of(".-")); }

// A user may name any file, so nothing here waits for a pipe or creates a file.
Status AppendToStandardError(const EndedJob& job, const std::string& text) {
  std::string path = ShownField(job, "StdErr", "\n");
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
        id_ += "_" + ShownField(job_, "ArrayTaskId", " \n");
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
    const Status told = HasFailed(*answer) ? Tell(answer->id) : Ok{};
    return told ? noted : told;
  }

 private:
  struct Answer {
    std::string id;
    std::string verdict;
    bool whole = false;
  };

  // Ranks that cannot be seen from here are no reason to alarm anyone.
  bool HasFailed(const Answer& answer) const {
    if (answer.verdict != "inconclusive") return answer.verdict != "healthy";
    return failed_here_ || answer.whole;
  }

  Status NoteNodes() const {
    Status written = WriteSlurmNote(id_ + ".nodes", job_.nodes + "\n");
    if (!written || id_ == job_.number) return written;
    return WriteSlurmNote(job_.number + ".nodes", job_.nodes + "\n");
  }

  Result<ToolOutput> Diagnose(const std::string& id, const char* format) const {
    const Result<std::filesystem::path> self = FindOwnFile({"bin/uctrace-ctl"});
    if (!self) return self.error();
    Words words = {*self, "diagnose", "--job", id, "--format", format};
    if (remote_) words.insert(words.end(), {"--nodes", job_.nodes});
    return RunTool(words, kPatience);
  }

  Result<Answer> Ask() const {
    const Result<ToolOutput> output = Diagnose(id_, "json");
    if (!output) return output.error();
    const auto json = nlohmann::json::parse(output->out);
    return Answer{json.at("job"), json.at("verdict"), json.at("missing_ranks").empty()};
  }

  Status Tell(const std::string& launch) const {
    const Result<ToolOutput> output = Diagnose(launch, "text");
    if (!output) return output.error();
    const std::string text = fmt::format(
        "\nuctrace: the verdict on job {}\n{}{}uctrace: again: uctrace-ctl diagnose --job {}\n",
        id_, output->err, output->out, launch);
    const Status saved = WriteSlurmNote(id_ + ".verdict", text);
    const Status appended = AppendToStandardError(job_, text);
    return appended ? saved : appended;
  }

  const EndedJob& job_;
  bool remote_ = !NodeSettings().remote.tls_ca.empty();
  std::string id_;  // As users know it: "4711_3".
  bool recorded_here_ = false;
  bool failed_here_ = false;
};

}  // namespace

Status GiveVerdict(const EndedJob& job) { return Examination(job).Run(); }

}  // namespace uctrace::cli
