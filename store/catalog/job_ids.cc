#include "store/catalog/job_ids.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <sstream>
#include <utility>

#include "model/text.h"
#include "store/catalog/failure.h"

namespace uctrace::store {
namespace {

using Jobs = std::vector<const JobEntry*>;

constexpr size_t kMostIdsShown = 8;
constexpr std::string_view kRestart = "restart=";

// "4711_3.0 4714.0 restart=1", taken apart.
struct SchedulerName {
  std::vector<std::string> ids;  // The last has the job's own number.
  int restart = 0;
};

SchedulerName NameOf(const JobEntry& job) {
  SchedulerName name;
  const auto named =
      std::ranges::find_if(job.dumps, [](const DumpEntry& dump) { return !dump.job_name.empty(); });
  if (named == job.dumps.end()) return name;
  std::istringstream words(named->job_name);
  for (std::string word; words >> word;) {
    if (word.starts_with(kRestart)) {
      std::from_chars(word.data() + kRestart.size(), word.data() + word.size(), name.restart);
    } else {
      name.ids.push_back(word);
    }
  }
  return name;
}

Jobs NewestFirst(const Catalog& catalog) {
  Jobs jobs;
  for (const JobEntry& job : catalog.jobs) jobs.push_back(&job);
  std::ranges::reverse(jobs);
  return jobs;
}

Jobs PartsOf(const Catalog& catalog, std::string_view id) {
  Jobs jobs = NewestFirst(catalog);
  std::erase_if(jobs, [&](const JobEntry* job) { return !AnswersTo(*job, id); });
  return jobs;
}

// What a requeued job did before its last start is over and done with.
void KeepLastAttempts(Jobs& jobs) {
  std::map<std::string, int> last;
  for (const JobEntry* job : jobs) {
    int& restart = last[SlurmNumberOf(*job)];
    restart = std::max(restart, NameOf(*job).restart);
  }
  std::erase_if(
      jobs, [&](const JobEntry* job) { return NameOf(*job).restart < last[SlurmNumberOf(*job)]; });
}

bool HasEndedWell(const JobEntry* job) {
  const std::vector<DumpEntry>& dumps = job->dumps;
  bool ended = false;
  for (size_t i = 0; i < dumps.size(); ++i) {
    ended |= dumps[i].death.has_value();
    if (i + 1 < dumps.size() && AreOfOneProcess(dumps[i], dumps[i + 1])) continue;
    if (!std::exchange(ended, false)) return false;
  }
  return !HasFailed(*job);
}

Jobs AbbreviatedBy(const Catalog& catalog, std::string_view id) {
  Jobs jobs = NewestFirst(catalog);
  // A scheduler's numbers are never abbreviated: 471 is another job than 4711.
  std::erase_if(jobs, [&](const JobEntry* job) {
    return !job->id.starts_with(id) || !NameOf(*job).ids.empty();
  });
  return jobs;
}

std::string IdsText(const Jobs& jobs) {
  std::string text;
  for (size_t i = 0; i < std::min(jobs.size(), kMostIdsShown); ++i) {
    text += (i == 0 ? "" : ", ") + model::Printable(jobs[i]->id);
  }
  return jobs.size() > kMostIdsShown ? text + ", ..." : text;
}

}  // namespace

bool IsPartOf(std::string_view part, std::string_view whole) {
  return part.starts_with(whole) &&
         (part == whole || std::string_view("._-").find(part[whole.size()]) != std::string::npos);
}

bool AnswersTo(const JobEntry& job, std::string_view id) {
  const auto fits = [&](const std::string& one) { return IsPartOf(one, id); };
  return fits(job.id) || std::ranges::any_of(NameOf(job).ids, fits);
}

std::string SlurmStepOf(const JobEntry& job) {
  const std::vector<std::string> ids = NameOf(job).ids;
  return ids.empty() ? "" : ids.back();
}

std::string SlurmNumberOf(const JobEntry& job) {
  const std::string step = SlurmStepOf(job);
  return step.substr(0, step.find('.'));
}

Result<const JobEntry*> FindJob(const Catalog& catalog, std::string_view id) {
  if (catalog.jobs.empty()) return Error{"no recorded job was found"};
  if (id.empty()) return &catalog.jobs.back();
  const auto keyed = std::find_if(catalog.jobs.rbegin(), catalog.jobs.rend(),
                                  [&](const JobEntry& job) { return job.key == id; });
  if (keyed != catalog.jobs.rend()) return &*keyed;
  Jobs parts = PartsOf(catalog, id);
  // An id that `list` shows always finds that job, or one could not be reached at all.
  if (const auto exact = std::ranges::find(parts, id, &JobEntry::id); exact != parts.end()) {
    return *exact;
  }
  // Launches that share a digest have nothing else in common.
  std::erase_if(parts, [](const JobEntry* job) { return NameOf(*job).ids.empty(); });
  KeepLastAttempts(parts);
  if (const auto notable = std::ranges::find_if_not(parts, HasEndedWell); notable != parts.end()) {
    return *notable;
  }
  if (!parts.empty()) return parts.front();
  const Jobs abbreviated = AbbreviatedBy(catalog, id);
  if (abbreviated.size() == 1) return abbreviated.front();
  const std::string wanted = model::Printable(id);
  if (abbreviated.empty()) {
    return Error{fmt::format("no job '{}'; recorded jobs, newest first: {}", wanted,
                             IdsText(NewestFirst(catalog)))};
  }
  return Error{fmt::format("job '{}' is ambiguous: {}", wanted, IdsText(abbreviated))};
}

}  // namespace uctrace::store
