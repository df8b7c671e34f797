#include <sys/stat.h>

#include <algorithm>
#include <csignal>
#include <sstream>

#include "cli/commands.h"
#include "cli/print/json_writer.h"
#include "cli/print/table.h"
#include "config/values.h"
#include "jobs/local/daemons.h"
#include "jobs/node_settings.h"
#include "model/text.h"
#include "store/format/layout.h"
#include "store/listing.h"
#include "store/retention/aging.h"
#include "store/write/spill.h"

namespace uctrace::cli {
namespace {

namespace fs = std::filesystem;
using aging::Cause;

// A work path that a whole cluster shares may hold a million dumps.
constexpr std::chrono::minutes kTimeout{30};

struct CauseWords {
  const char* name;  // In JSON.
  const char* text;
};

CauseWords WordsOf(Cause cause) {
  switch (cause) {
    case Cause::kAge:
      return {"age", "too old"};
    case Cause::kUserJobs:
      return {"user_jobs", "the user has too many jobs"};
    case Cause::kUserBytes:
      return {"user_bytes", "the user's jobs are too large"};
    case Cause::kNodeJobs:
      return {"node_jobs", "the node has too many jobs"};
    case Cause::kNodeBytes:
      return {"node_bytes", "the node's jobs are too large"};
    case Cause::kFreeSpace:
      return {"free_space", "the disk is nearly full"};
    case Cause::kKept:
      break;
  }
  return {"", ""};
}

template <typename Value>
ValueParser Overriding(std::optional<Value>& target, Result<Value> (*read)(std::string_view)) {
  return [&target, read](const std::string& text) -> Status {
    const Result<Value> value = read(text);
    if (!value) return value.error();
    target = *value;
    return Ok{};
  };
}

// A daemon that was started by hand may have been given another than the settings name.
fs::path ServedWorkPath() {
  const Result<model::DaemonInfo> info =
      jobs::DaemonClient(jobs::NodeDaemonAddress()).GetInfo(std::chrono::seconds(5));
  return geteuid() == 0 && info && !info->is_private ? fs::path(info->work_path)
                                                     : jobs::NodeWorkPath();
}

// Root acts as the owners of what lies there, and anyone else only on what is theirs.
Status AddPath(const fs::path& named, aging::Request& request) {
  const std::string failure = "cannot read " + named.native();
  std::error_code error;
  const fs::path path = fs::canonical(named, error);
  if (error) return os::SystemError(failure, error.value());
  const std::optional<struct stat> status = store::StatusOf(path);
  if (!status || !S_ISDIR(status->st_mode)) return os::SystemError(failure, ENOTDIR);
  for (fs::path part = path; part.has_relative_path(); part = part.parent_path()) {
    if (part.filename() == store::kTracesFolder && !store::StatusOf(path / store::kTracesFolder)) {
      return Error{fmt::format("{} is only a part of a work path; name {} itself", named.native(),
                               part.parent_path().native())};
    }
  }
  if (geteuid() != 0) {
    const fs::path folder = config::UserFolder(path, geteuid());
    request.places.push_back({store::IsOwnDirectory(folder) ? folder : path, {{geteuid()}}});
    return Ok{};
  }
  const bool is_nodes = fs::equivalent(path, ServedWorkPath(), error);
  if (status->st_uid != 0 && !is_nodes) {
    request.places.push_back({path, {{status->st_uid, status->st_gid}, /*look_up=*/true}});
    return Ok{};
  }
  const Result<std::vector<aging::UserWorkPath>> places = aging::PlacesIn(path);
  if (!places) return Error{failure + ": " + places.error().message};
  const auto is_folder = [&](const aging::UserWorkPath& place) { return place.work_path != path; };
  if (request.node_work_path.empty() && (is_nodes || std::ranges::any_of(*places, is_folder))) {
    request.node_work_path = path;
  } else {
    std::ranges::copy(*places, std::back_inserter(request.places));
  }
  return Ok{};
}

// Those that do not exist have nothing to remove.
Status AddDefaultPaths(aging::Request& request) {
  std::vector<fs::path> paths = {config::UserFolder(ServedWorkPath(), geteuid())};
  if (const fs::path spill = store::SpillPath(geteuid()); store::IsOwnDirectory(spill)) {
    paths.push_back(spill);
  }
  if (const Result<fs::path> own = config::OwnWorkPath()) paths.push_back(*own);
  for (const fs::path& path : paths) {
    std::error_code closed;
    if (!fs::exists(path, closed)) continue;
    if (Status added = AddPath(path, request); !added) return added;
  }
  return Ok{};
}

// Their segments may lie in a /dev/shm of their own, where no helper sees them.
std::set<aging::JobKey> WatchedJobs() {
  std::set<aging::JobKey> jobs;
  for (const std::string& address : jobs::DaemonAddresses()) {
    // Any user could keep root waiting there, and so stop the aging of all.
    if (geteuid() == 0 && jobs::IsPrivateAddress(address)) continue;
    const Result<model::Reports> reports = jobs::DaemonClient(address).List(model::Scope::kWatched);
    if (!reports) {
      if (reports.error().code != ErrorCode::kGone) Note(reports.error().message);
      continue;
    }
    for (const model::Report& report : *reports) {
      jobs.emplace(report.uid, report.process.job_key);
    }
  }
  return jobs;
}

std::string TotalText(const std::vector<aging::Job>& jobs) {
  uint64_t bytes = 0;
  for (const aging::Job& job : jobs) bytes += job.bytes;
  return fmt::format("{} ({})", model::CountText(jobs.size(), "job"), model::SizeText(bytes));
}

void PrintOutcome(const aging::Outcome& outcome, bool dry_run, Output& out) {
  std::vector<aging::Job> kept;
  std::vector<aging::Job> removed;
  std::set<fs::path> work_paths;
  for (const aging::Job& job : outcome.jobs) {
    (job.cause == Cause::kKept ? kept : removed).push_back(job);
    work_paths.insert(job.work_path);
  }
  if (removed.empty()) {
    out.Write(outcome.problems.empty() ? "Nothing to remove. " : "Nothing removed. ");
  } else {
    Table table(
        {{"JOB"}, {"LAST DUMP"}, {"PROGRAM"}, {"END"}, {"SIZE", kRight}, {"WHY"}, {"WORK PATH"}});
    for (const aging::Job& job : removed) {
      table.Add({job.id, model::TimeText(job.time), job.program, job.failed ? "failed" : "healthy",
                 model::SizeText(job.bytes), WordsOf(job.cause).text,
                 work_paths.size() > 1 ? job.work_path : ""});
    }
    table.Print(out);
    out.Print("\n{} {}. ", dry_run ? "Would remove" : "Removed", TotalText(removed));
  }
  if (outcome.jobs.empty()) {
    out.Write(outcome.dumps_of_other_hosts > 0 ? "No job of this node was found"
                                               : "No job was found");
  } else {
    out.Print("{} {}", dry_run ? "Would keep" : "Kept", TotalText(kept));
  }
  if (work_paths.size() == 1) out.Print(" in {}", model::Printable(work_paths.begin()->native()));
  if (work_paths.size() > 1) out.Print(" in {} work paths", work_paths.size());
  const auto failed = std::ranges::count_if(kept, &aging::Job::failed);
  const auto spared = std::ranges::count_if(kept, &aging::Job::spared);
  if (failed > 0) out.Print(", {} failed", failed);
  if (spared > 0) out.Print(", {} not yet ended", spared);
  out.Write(".\n");
  if (outcome.dumps_of_other_hosts > 0) {
    out.Print("Left alone: {} of jobs that ran only on other nodes. --all-nodes includes them.\n",
              model::CountText(outcome.dumps_of_other_hosts, "dump"));
  }
}

void WriteOutcome(const aging::Outcome& outcome, bool dry_run, Output& out) {
  JsonWriter json(out);
  json.Object([&] {
    json.Member("dry_run", dry_run);
    json.Key("jobs").Objects(outcome.jobs, [&](const aging::Job& job) {
      const bool removed = job.cause != Cause::kKept;
      json.Member("id", job.id);
      json.Member("uid", job.uid);
      json.Member("work_path", job.work_path);
      json.Member("program", job.program);
      json.Member("time_ns", job.time);
      json.Member("bytes", job.bytes);
      json.Member("failed", job.failed);
      json.Member("live", job.spared);
      json.Member("removed", removed);
      json.Member("cause", removed ? std::optional(WordsOf(job.cause).name) : std::nullopt);
    });
    json.Member("dumps_of_other_nodes", outcome.dumps_of_other_hosts);
    json.Key("problems").Values(outcome.problems);
  });
}

class Prune : public Command {
 public:
  Help Describe() const override {
    return {.name = "prune",
            .summary = "Remove old jobs from a work path",
            .details =
                "Applies the daemon's limits, from /etc/uctrace/uctrace.toml. Healthy jobs go\n"
                "before failed ones, oldest first. The newest failure stays, and so do jobs that\n"
                "still run and files that uctrace did not write. For a limit, 0 is no limit.",
            .examples = {{"prune --dry-run", "See what would go"},
                         {"prune --max-age 7d", "Keep only the last week"},
                         {"prune /scratch/traces --all-nodes --max-bytes 20G",
                          "A work path that a cluster shares, from a login node"}}};
  }

  void Declare(Options& options) override {
    options.Positional(
        "PATH", IntoNonEmpty(path_),
        "A work path (default: yours, and your part of the service's; for root, all of it)");
    options.Flag("--dry-run", dry_run_, "Only say what would be removed");
    options.Flag("--all-nodes", all_nodes_, "Also the jobs that ran only on other nodes");
    options.Value("--max-jobs", "N", Overriding(max_jobs_, config::ReadCount),
                  "Keep at most this many jobs of a user in a work path");
    options.Value("--max-bytes", "SIZE", Overriding(max_bytes_, config::ReadSize),
                  "Keep at most this much of them, such as 500M");
    options.Value("--max-age", "DURATION", Overriding(max_age_, config::ReadAge),
                  "Keep them at most this long, such as 7d");
    DeclareFormat(options, format_);
  }

  int Run(Output& out) override {
    const Result<config::Settings> settings = config::Load();
    if (!settings) return FailOnSettings(settings.error());
    const Result<fs::path> helper = jobs::FindOwnFile({"bin/uctraced", "sbin/uctraced"});
    if (!helper) return Fail(helper.error());
    aging::Request request{.rules = settings->aging,
                           .only_this_host = !all_nodes_,
                           .dry_run = dry_run_,
                           .helper_program = *helper,
                           .timeout = kTimeout};
    config::Quota& quota = request.rules.user;
    quota = {max_jobs_.value_or(quota.max_jobs), max_bytes_.value_or(quota.max_bytes),
             max_age_.value_or(quota.max_age)};
    request.rules.node.max_age = max_age_.value_or(request.rules.node.max_age);
    const Status found = path_.empty() ? AddDefaultPaths(request) : AddPath(path_, request);
    if (!found) return Fail(found.error());
    request.spared = WatchedJobs();

    std::signal(SIGCHLD, SIG_DFL);  // If it is ignored, a helper's end cannot be learned.
    const aging::Outcome outcome = aging::Age(request);
    for (const std::string& problem : outcome.problems) Note(problem);
    if (format_ == Format::kJson) {
      WriteOutcome(outcome, dry_run_, out);
    } else {
      PrintOutcome(outcome, dry_run_, out);
    }
    return outcome.problems.empty() ? kAnswered : kCouldNot;
  }

 private:
  static int FailOnSettings(const Error& faults) {
    std::istringstream lines(faults.message);
    for (std::string line; std::getline(lines, line);) Note(line);
    return Fail({"nothing was removed"});
  }

  std::string path_;
  bool dry_run_ = false;
  bool all_nodes_ = false;
  std::optional<uint64_t> max_jobs_;
  std::optional<uint64_t> max_bytes_;
  std::optional<model::DurationNs> max_age_;
  Format format_ = Format::kText;
};

}  // namespace

std::unique_ptr<Command> MakePrune() { return std::make_unique<Prune>(); }

}  // namespace uctrace::cli
