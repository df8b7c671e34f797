// The caller's side. It may be root, so it leaves all that lies in a place to a helper.
#include "store/retention/aging.h"

#include <sys/statvfs.h>

#include <algorithm>
#include <functional>
#include <map>

#include "model/text.h"
#include "os/message.h"
#include "recorder/clock.h"
#include "store/format/layout.h"
#include "store/listing.h"
#include "store/parallel.h"
#include "store/retention/prune_helper.h"
#include "store/retention/rules.h"
#include "store/write/spill.h"

namespace uctrace::aging {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMostHelpers = 4;  // At a time, so that one that hangs does not hold up the rest.

// One place, and what became of it.
struct Visit {
  UserWorkPath place;
  bool in_node_work_path = false;
  std::vector<Entry> entries;
  std::vector<Entry*> evicted;  // By the node's rules, in this round.
  bool refused = false;         // An eviction was not carried out.
  uint64_t dumps_of_other_hosts = 0;
  std::vector<std::string> problems;
};

model::TimeNs Now() { return static_cast<model::TimeNs>(recorder::ReadNs(CLOCK_REALTIME)); }

std::string Problem(const fs::path& work_path, const std::string& cause) {
  return model::Printable("cannot age " + work_path.native() + ": " + cause);
}

std::vector<Visit> PlanVisits(const Request& request, std::vector<std::string>& problems) {
  std::vector<Visit> visits;
  std::set<std::pair<uint32_t, fs::path>> known;
  const auto add = [&](const std::vector<UserWorkPath>& places, bool in_node_work_path) {
    for (const UserWorkPath& place : places) {
      if (known.emplace(place.owner.credentials.uid, (place.work_path / "").lexically_normal())
              .second) {
        visits.push_back({place, in_node_work_path});
      }
    }
  };
  if (!request.node_work_path.empty()) {
    if (const Result<std::vector<UserWorkPath>> places = PlacesIn(request.node_work_path)) {
      add(*places, true);
    } else {
      problems.push_back(Problem(request.node_work_path, places.error().message));
    }
  }
  add(request.places, false);
  return visits;
}

void ForEach(std::vector<Visit>& visits, const Request& request,
             void (*step)(const Request&, Visit&)) {
  store::ForEachOnThreads(visits.size(), std::min(kMostHelpers, visits.size()),
                          [&](size_t index) { step(request, visits[index]); });
}

Order OrderFor(const Request& request, const UserWorkPath& place) {
  Order order{place.work_path, request.only_this_host, request.takes_turns, request.dry_run};
  for (const auto& [uid, key] : request.spared) {
    if (uid == place.owner.credentials.uid) order.spared_keys.push_back(model::Printable(key));
  }
  return order;
}

// The account comes from a process of the user, and is not to be trusted.
Result<Account> CallPruneHelper(const Request& request, const UserWorkPath& place,
                                const Order& order) {
  Result<os::Helper> helper = os::Helper::Start({kPruneRole, place.owner, request.helper_program});
  if (!helper) return helper.error();
  const Result<std::string> answer = helper->Ask(
      os::Pack(order), kLongestAccount, os::Deadline::In(request.timeout, request.cancelled));
  if (auto account = answer ? os::Unpack<Account>(*answer) : std::nullopt) return *account;
  return Error{"its helper " +
               (answer ? "gave an answer that makes no sense" : answer.error().message)};
}

Account Call(const Request& request, const Order& order, Visit& visit) {
  const Result<Account> account = CallPruneHelper(request, visit.place, order);
  if (!account) {
    visit.problems.push_back(Problem(visit.place.work_path, account.error().message));
    return {};
  }
  for (const std::string& problem : account->problems) {
    visit.problems.push_back(Problem(visit.place.work_path, problem));
  }
  return *account;
}

void HoldToUserQuota(const Request& request, Visit& visit) {
  Order order = OrderFor(request, visit.place);
  order.quota = request.rules.user;
  if (visit.place.work_path == store::SpillPath(visit.place.owner.credentials.uid)) {
    order.quota.max_jobs = store::kMostSpilledJobs;
    order.quota.max_bytes = store::kMostSpilledBytes;
  }
  Account account = Call(request, order, visit);
  visit.dumps_of_other_hosts = account.dumps_of_other_hosts;
  visit.entries = std::move(account.entries);
  const model::TimeNs now = Now();
  for (Entry& entry : visit.entries) {
    Job& job = entry.job;
    job.work_path = visit.place.work_path;
    job.uid = visit.place.owner.credentials.uid;
    job.in_node_work_path = visit.in_node_work_path;
    for (std::string* text : {&job.id, &job.key, &job.program}) *text = model::Printable(*text);
    job.time = std::clamp<model::TimeNs>(job.time, 0, now);
    job.cause = std::min(job.cause, Cause::kUserBytes);
  }
}

// Applies a rule to some of the jobs that are left in the node's work path. False if none must go.
bool Choose(std::vector<Visit>& visits, bool only_removable,
            const std::function<void(std::span<Job>)>& rule) {
  std::vector<Job> jobs;
  std::vector<std::pair<Visit*, Entry*>> sources;
  for (Visit& visit : visits) {
    visit.evicted.clear();
    for (Entry& entry : visit.entries) {
      const bool stuck = visit.refused || entry.job.spared || entry.job.cause != Cause::kKept;
      if (!visit.in_node_work_path || entry.removed || (only_removable && stuck)) continue;
      jobs.push_back(entry.job);
      sources.emplace_back(&visit, &entry);
    }
  }
  rule(jobs);
  bool any = false;
  for (size_t i = 0; i < jobs.size(); ++i) {
    const auto [visit, entry] = sources[i];
    if (std::exchange(entry->job.cause, jobs[i].cause) != jobs[i].cause && !entry->job.spared) {
      visit->evicted.push_back(entry);
      any = true;
    }
  }
  return any;
}

// A second helper looks afresh, and leaves a job that has changed since the first one saw it.
void Evict(const Request& request, Visit& visit) {
  if (visit.evicted.empty()) return;
  Order order = OrderFor(request, visit.place);
  for (const Entry* entry : visit.evicted) {
    order.evictions.emplace_back(entry->fingerprint, entry->job.cause);
  }
  const Account account = Call(request, order, visit);
  std::map<uint64_t, bool> removed;
  for (const Entry& told : account.entries) removed[told.fingerprint] = told.removed;
  for (Entry* entry : visit.evicted) {
    entry->removed = removed[entry->fingerprint];
    visit.refused |= !entry->removed;
  }
}

void HoldToNodeRules(const Request& request, std::vector<Visit>& visits) {
  Disk disk;  // If it stays unknown, no room is made.
  if (struct statvfs status{}; statvfs(request.node_work_path.c_str(), &status) == 0) {
    disk = {status.f_blocks * status.f_frsize, status.f_bavail * status.f_frsize};
  }
  const auto make_room = [&](std::span<Job> jobs) {
    MakeRoom(jobs, request.rules, disk, request.failure_waits);
  };
  Choose(visits, /*only_removable=*/false, [&](std::span<Job> jobs) {
    ApplyNodeQuota(jobs, request.rules, Now());
    make_room(jobs);
  });
  if (request.dry_run) return;
  // So far a job that cannot go counts as gone, so that none goes in its place. But a failure that
  // waits needs real room. The disk is not asked again: some show freed space only later.
  do {
    ForEach(visits, request, Evict);
    for (const Visit& visit : visits) {
      for (const Entry* entry : visit.evicted) disk.free += entry->removed ? entry->job.bytes : 0;
    }
  } while (request.failure_waits && Choose(visits, /*only_removable=*/true, make_room));
}

}  // namespace

Result<std::vector<UserWorkPath>> PlacesIn(const fs::path& node_work_path) {
  // The administrator's own path may be a link.
  Result<std::vector<std::string>> names = store::NamesIn(node_work_path / "");
  if (!names) return names.error();
  std::ranges::sort(*names);
  std::vector<UserWorkPath> places;
  for (const std::string& name : *names) {
    const std::optional<uint32_t> user = config::UserOfFolder(name);
    if (!user && name != store::kTracesFolder) continue;
    const std::optional<struct stat> status = store::StatusOf(node_work_path / name);
    if (!status || !S_ISDIR(status->st_mode) || (user && status->st_uid != *user)) continue;
    if (geteuid() != 0 && geteuid() != status->st_uid) continue;
    places.push_back({.work_path = user ? node_work_path / name : node_work_path,
                      .owner = {{status->st_uid, status->st_gid}, /*look_up=*/true}});
  }
  return places;
}

Outcome Age(const Request& request) {
  Outcome outcome;
  std::vector<Visit> visits = PlanVisits(request, outcome.problems);
  ForEach(visits, request, HoldToUserQuota);
  if (!request.node_work_path.empty()) HoldToNodeRules(request, visits);
  for (Visit& visit : visits) {
    for (Entry& entry : visit.entries) {
      if (request.dry_run ? entry.job.spared : !entry.removed) entry.job.cause = Cause::kKept;
      outcome.jobs.push_back(std::move(entry.job));
    }
    outcome.dumps_of_other_hosts += visit.dumps_of_other_hosts;
    std::ranges::move(visit.problems, std::back_inserter(outcome.problems));
  }
  std::ranges::stable_sort(outcome.jobs, {}, &Job::time);
  return outcome;
}

}  // namespace uctrace::aging
