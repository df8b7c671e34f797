// The process that ages one place, as its owner.
#include <sys/resource.h>
#include <sys/syscall.h>

#include <map>

#include "os/spawn.h"
#include "recorder/clock.h"
#include "store/format/layout.h"
#include "store/retention/prune_helper.pb.h"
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
constexpr int kMostProblems = 16;
constexpr size_t kRoomForJobs = kLongestAccount - (1 << 20);

// Not the lowest priorities: ranks keep every core busy, and a helper must still finish in time.
void YieldToJobs() {
  constexpr int kNiceness = 10;
  constexpr int kOfProcess = 1;         // IOPRIO_WHO_PROCESS
  constexpr int kLateIo = 2 << 13 | 7;  // The last level of IOPRIO_CLASS_BE.
  setpriority(PRIO_PROCESS, 0, kNiceness);
  syscall(SYS_ioprio_set, kOfProcess, 0, kLateIo);
}

void Choose(const wire::Order& order, model::TimeNs now, Survey& survey) {
  const std::set<std::string> spared(order.spared_keys().begin(), order.spared_keys().end());
  std::map<uint64_t, Cause> evictions;
  for (const wire::Eviction& eviction : order.evictions()) {
    evictions[eviction.fingerprint()] = static_cast<Cause>(eviction.cause());
  }
  for (size_t i = 0; i < survey.jobs.size(); ++i) {
    Job& job = survey.jobs[i];
    job.spared |= spared.contains(job.key);
    const auto eviction = evictions.find(survey.holdings[i].fingerprint);
    if (eviction != evictions.end()) job.cause = eviction->second;
  }
  ApplyUserQuota(survey.jobs, {order.max_jobs(), order.max_bytes(), order.max_age_ns()}, now);
}

void Describe(const Job& job, wire::Job& told) {
  told.set_id(job.id.substr(0, kLongestText));
  told.set_key(job.key.substr(0, kLongestText));
  told.set_program(job.program.substr(0, kLongestText));
  told.set_time_ns(job.time);
  told.set_bytes(job.bytes);
  told.set_failed(job.failed);
  told.set_spared(job.spared);
  told.set_cause(static_cast<uint32_t>(job.cause));
}

// The newest jobs matter most to the node's rules.
void Shorten(wire::Account& account) {
  int first = account.jobs_size();
  for (size_t bytes = 0; first > 0 && bytes < kRoomForJobs;) {
    bytes += account.jobs(--first).ByteSizeLong() + sizeof(uint32_t);
  }
  if (first == 0) return;
  account.mutable_jobs()->DeleteSubrange(0, first);
  account.add_problems("it has too many jobs to list: " + std::to_string(first) + " are left out");
}

Status Keep(const wire::Order& order, wire::Account& account) {
  const fs::path work_path = order.work_path();
  const std::optional<store::AgingTurn> turn =
      order.takes_turns() ? store::AgingTurn::TryTake(work_path) : store::AgingTurn();
  if (!turn) return Ok{};
  const auto now = static_cast<model::TimeNs>(recorder::ReadNs(CLOCK_REALTIME));
  Result<Survey> survey = TakeSurvey(work_path, order.only_this_host(), now);
  if (!survey) return survey.error();
  account.set_dumps_of_other_hosts(survey->dumps_of_other_hosts);
  Choose(order, now, *survey);
  for (size_t i = 0; i < survey->jobs.size(); ++i) {
    const Job& job = survey->jobs[i];
    wire::Job& told = *account.add_jobs();
    Describe(job, told);
    told.set_fingerprint(survey->holdings[i].fingerprint);
    if (job.cause == Cause::kKept || job.spared || order.dry_run()) continue;
    if (os::ParentIsGone()) return Ok{};  // Ctrl-C does not reach a helper.
    const Status removed = store::RemoveDumps(survey->holdings[i].directories);
    told.set_removed(static_cast<bool>(removed));
    if (!removed && account.problems_size() < kMostProblems) {
      account.add_problems(removed.error().message);
    }
  }
  if (order.dry_run()) return Ok{};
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
  wire::Order order;
  const Result<std::string> message = os::ParentChannel().Receive(kLongestAccount);
  if (!message || !order.ParseFromString(*message)) return 1;
  wire::Account account;
  if (const Status kept = Keep(order, account); !kept) account.add_problems(kept.error().message);
  Shorten(account);
  return os::TellParent(account.SerializeAsString()) ? 0 : 1;
}

}  // namespace uctrace::aging
