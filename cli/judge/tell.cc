#include "cli/judge/tell.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>

#include "cli/views/diagnosis.h"
#include "cli/views/next_command.h"
#include "config/variables.h"
#include "jobs/slurm/controller.h"
#include "jobs/slurm/notes.h"
#include "jobs/slurm/tool.h"
#include "model/text.h"
#include "os/fd.h"
#include "store/catalog/job_ids.h"

namespace uctrace::cli {
namespace {

bool IsSlurms(const model::Job& job) {
  return std::ranges::any_of(job.processes, [](const model::Process& process) {
    return !config::VariableOf(process, "SLURM_JOB_NODELIST").empty();
  });
}

// In a file, the job's own next words would overwrite ours. A full pipe is not waited for.
bool TryWriteToStandardError(int32_t pid, const std::string& text) {
  const std::string path = fmt::format("/proc/{}/fd/2", pid);
  struct stat status {};
  std::error_code error;
  if (pid <= 0 || stat(path.c_str(), &status) != 0 ||
      !(S_ISFIFO(status.st_mode) ||
        std::filesystem::read_symlink(path, error).native().starts_with("/dev/pts/"))) {
    return false;
  }
  const os::ScopedFd file(open(path.c_str(), O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
  return file && write(file.get(), text.data(), text.size()) == std::ssize(text);
}

}  // namespace

bool TellJob(const model::JudgeTask& task, const jobs::LoadedJob& loaded,
             const analysis::Diagnosis& diagnosis, bool cancels) {
  if (task.told && !cancels) return false;
  const std::string& id = loaded.entry.id;
  Output text = Output::InMemory();
  text.Print("uctrace: job {} {}\n", model::Printable(id),
             cancels ? "can never go on; it was dumped, and is now cancelled"
                     : "has stalled so far; it was dumped, and is left running");
  if (!task.told) {
    PrintVerdictBriefly(loaded.job, diagnosis, text);
    // A node's own work path means nothing on another host.
    const bool has_own_path =
        !config::VariableOf(loaded.job.processes.front(), config::kWorkPathVariable).empty();
    const std::filesystem::path path = has_own_path ? task.work_paths.front() : "";
    text.Print("uctrace: next: {}\n", model::Printable(NextCommand("diagnose", path, id)));
  }
  if (!TryWriteToStandardError(task.speaker, text.held()) || task.told) return false;
  // Without the note, the epilog only repeats the verdict.
  if (IsSlurms(loaded.job))
    std::ignore = jobs::WriteSlurmNote(id + ".told", Name(diagnosis.verdict.kind));
  return true;
}

Status TellSlurm(const jobs::LoadedJob& loaded, const model::JobRow& row) {
  if (!IsSlurms(loaded.job) || !jobs::IsOnPath("scontrol")) return Ok{};
  std::string text = fmt::format("uctrace {}: {}", row.id, row.verdict);
  if (!row.culprit_hosts.empty()) text += " on " + row.culprit_hosts.substr(0, 100);
  if (!row.site.empty()) text += " at " + row.site.substr(0, 100);
  // sacct parts its fields with '|', and sacctmgr ends a value at a quote.
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view(" .,:_-+[]").find(letter) != std::string_view::npos;
  };
  std::ranges::replace_if(text, std::not_fn(is_plain), '?');
  return jobs::AddToComment(store::SlurmNumberOf(loaded.entry), text);
}

}  // namespace uctrace::cli
