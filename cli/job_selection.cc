#include "cli/job_selection.h"

#include <cstdlib>

#include "cli/caveat_report.h"

namespace uctrace::cli {

Result<std::filesystem::path> DefaultWorkPath() {
  const char* path = std::getenv("UCTRACE_WORK_PATH");
  if (path != nullptr && *path != 0) return std::filesystem::path(path);
  const char* home = std::getenv("HOME");
  if (home != nullptr && *home != 0) return std::filesystem::path(home) / "uctrace";
  return Error{"there is no work path: neither UCTRACE_WORK_PATH nor HOME is set"};
}

void JobSelection::Declare(Options& options, const std::string& job_help) {
  // An unset shell variable must not quietly select another job.
  const auto into = [](auto& target) {
    return [&target](const std::string& value) -> Status {
      if (value.empty()) return Error{"it is empty"};
      target = value;
      return Ok{};
    };
  };
  options.Positional("PATH", into(path_),
                     "A work path or any directory below one\n"
                     "(default: $UCTRACE_WORK_PATH, else ~/uctrace)");
  options.Value("--job", "ID", into(id_), job_help);
}

Result<store::Catalog> JobSelection::Scan() const {
  if (path_) return store::Scan({*path_});
  const auto work_path = DefaultWorkPath();
  if (!work_path) return work_path.error();
  // It is no error that nothing has been recorded yet.
  std::error_code error;
  if (!std::filesystem::exists(*work_path, error) && !error) return store::Catalog{};
  return store::Scan({*work_path});
}

Result<SelectedJob> JobSelection::Load(const store::LoadOptions& options) const {
  const auto catalog = Scan();
  if (!catalog) return catalog.error();
  const auto entry = store::FindJob(*catalog, id_);
  if (!entry) {
    NoteProblems(catalog->problems);
    if (!catalog->jobs.empty()) return entry.error();
    const auto looked_in = path_ ? *path_ : DefaultWorkPath();
    return Error{fmt::format("no readable job in {}", looked_in->native())};
  }
  auto job = store::LoadJob(**entry, options);
  if (!job) return job.error();
  job->problems.insert(job->problems.end(), catalog->problems.begin(), catalog->problems.end());
  return SelectedJob{**entry, std::move(*job), id_.empty() ? catalog->jobs.size() - 1 : 0};
}

}  // namespace uctrace::cli
