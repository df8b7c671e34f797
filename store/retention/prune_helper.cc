// The process that ages one place, as its owner.
#include <sys/resource.h>
#include <sys/syscall.h>

#include <map>

#include "os/message.h"
#include "os/spawn.h"
#include "recorder/clock.h"
#include "store/format/layout.h"
#include "store/retention/prune_helper.h"
#include "store/retention/removal.h"
#include "store/retention/rules.h"
#include "store/retention/survey.h"
#include "store/trace/growing.h"
#include "store/write/host_notes.h"
#include "store/write/staging.h"

namespace uctrace::aging {
namespace {

namespace fs = std::filesystem;

constexpr size_t kLongestText = 256;
constexpr size_t kMostProblems = 16;
constexpr size_t kRoomForJobs = kLongestAccount - (1 << 20);

// Not the lowest priorities: ranks keep every core busy, and a helper must still finish in time.
void YieldToJobs() {
  constexpr int kNiceness = 10;
  constexpr int kOfProcess = 1;         // IOPRIO_WHO_PROCESS
  constexpr int kLateIo = 2 << 13 | 7;  // The last level of IOPRIO_CLASS_BE.
  setpriority(PRIO_PROCESS, 0, kNiceness);
  syscall(SYS_ioprio_set, kOfProcess, 0, kLateIo);
}

void ChooseJobs(const Order& order, model::TimeNs now, Survey& survey) {
  const std::set<std::string> spared(order.spared_keys.begin(), order.spared_keys.end());
  std::map<uint64_t, Cause> evictions;
  for (const auto& [fingerprint, cause] : order.evictions) evictions[fingerprint] = cause;
  for (size_t i = 0; i < survey.jobs.size(); ++i) {
    Job& job = survey.jobs[i];
    job.spared |= spared.contains(job.key);
    const auto eviction = evictions.find(survey.holdings[i].fingerprint);
    if (eviction != evictions.end()) job.cause = eviction->second;
  }
  ApplyUserQuota(survey.jobs, order.quota, now);
}

// The newest jobs matter most to the node's rules.
void Shorten(Account& account) {
  std::vector<Entry>& entries = account.entries;
  for (Entry& entry : entries) {
    entry.job.work_path.clear();
    for (std::string* text : {&entry.job.id, &entry.job.key, &entry.job.program}) {
      text->resize(std::min(text->size(), kLongestText));
    }
  }
  size_t first = entries.size();
  for (size_t bytes = 0; first > 0 && bytes < kRoomForJobs;)
    bytes += os::Pack(entries[--first]).size();
  if (first == 0) return;
  entries.erase(entries.begin(), entries.begin() + first);
  account.problems.push_back("it has too many jobs to list: " + std::to_string(first) +
                             " are left out");
}

Status Keep(const Order& order, Account& account) {
  const fs::path work_path = order.work_path;
  const std::optional<store::AgingTurn> turn =
      order.takes_turns ? store::AgingTurn::TryTake(work_path) : store::AgingTurn();
  if (!turn) return Ok{};
  const auto now = static_cast<model::TimeNs>(recorder::ReadNs(CLOCK_REALTIME));
  Result<Survey> survey = TakeSurvey(work_path, order.only_this_host, now);
  if (!survey) return survey.error();
  account.dumps_of_other_hosts = survey->dumps_of_other_hosts;
  ChooseJobs(order, now, *survey);
  for (size_t i = 0; i < survey->jobs.size(); ++i) {
    const Job& job = survey->jobs[i];
    Entry& told = account.entries.emplace_back(job, survey->holdings[i].fingerprint);
    if (job.cause == Cause::kKept || job.spared || order.dry_run) continue;
    if (os::ParentIsGone()) return Ok{};  // Ctrl-C does not reach a helper.
    const Status removed = store::RemoveDumps(survey->holdings[i].directories);
    told.removed = static_cast<bool>(removed);
    if (!removed && account.problems.size() < kMostProblems) {
      account.problems.push_back(removed.error().message);
    }
  }
  if (order.dry_run) return Ok{};
  for (const fs::path& empty : survey->empty_directories) rmdir(empty.c_str());
  store::RemoveStaleStagings(work_path / store::kTracesFolder);
  for (const store::GrowingTrace& trace : store::GrowingTracesIn(work_path)) {
    if (store::IsAbandoned(trace)) unlink(trace.path.c_str());
  }
  store::RemoveStaleNotes(work_path);
  return Ok{};
}

}  // namespace

int RunPruneHelper() {
  os::UnblockSignals();
  YieldToJobs();
  const Result<std::string> message = os::ParentChannel().Receive(kLongestAccount);
  const std::optional<Order> order = message ? os::Unpack<Order>(*message) : std::nullopt;
  if (!order) return 1;
  Account account;
  if (const Status kept = Keep(*order, account); !kept)
    account.problems.push_back(kept.error().message);
  Shorten(account);
  return os::TellParent(os::Pack(account)) ? 0 : 1;
}

}  // namespace uctrace::aging
