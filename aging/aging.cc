// The caller's side. It may be root, so it leaves all that lies in a place to a keeper.
#include "aging/aging.h"

#include <sys/statvfs.h>

#include <algorithm>
#include <atomic>
#include <functional>
#include <future>
#include <map>

#include "aging/keeper_call.h"
#include "aging/rules.h"
#include "model/text.h"
#include "recorder/clock.h"
#include "store/layout.h"
#include "store/listing.h"

namespace uctrace::aging {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMostKeepers = 4;  // At a time, so that one that hangs does not hold up the rest.

struct Entry {
  Job job;  // Its cause says that it was chosen.
  uint64_t fingerprint = 0;
  bool removed = false;
};

// One place, and what became of it.
struct Visit {
  Place place;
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
  const auto add = [&](const std::vector<Place>& places, bool in_node_work_path) {
    for (const Place& place : places) {
      if (known.emplace(place.owner.uid, (place.work_path / "").lexically_normal()).second) {
        visits.push_back({place, in_node_work_path});
      }
    }
  };
  if (!request.node_work_path.empty()) {
    if (const Result<std::vector<Place>> places = PlacesIn(request.node_work_path)) {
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
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t i = next++; i < visits.size(); i = next++) step(request, visits[i]);
  };
  std::vector<std::future<void>> others;
  // A thread that cannot be had is deferred, and finds nothing left to do.
  while (others.size() + 1 < std::min(kMostKeepers, visits.size())) {
    others.push_back(std::async(std::launch::async | std::launch::deferred, work));
  }
  work();
  for (std::future<void>& other : others) other.get();
}

wire::Order OrderFor(const Request& request, const Place& place) {
  wire::Order order;
  order.set_uid(place.owner.uid);
  order.set_gid(place.owner.gid);
  for (const gid_t group : place.owner.groups) order.add_groups(group);
  order.set_look_up(place.look_up);
  order.set_work_path(place.work_path);
  order.set_reach(static_cast<uint32_t>(request.reach));
  order.set_dry_run(request.dry_run);
  for (const auto& [uid, key] : request.spared) {
    if (uid == place.owner.uid) order.add_spared_keys(model::Printable(key));
  }
  order.set_whole(true);
  return order;
}

wire::Account Call(const Request& request, const wire::Order& order, Visit& visit) {
  Result<wire::Account> account =
      CallKeeper(request.keeper_program, order, request.patience, request.cancelled);
  if (!account) {
    visit.problems.push_back(Problem(visit.place.work_path, account.error().message));
    return {};
  }
  for (const std::string& problem : account->problems()) {
    visit.problems.push_back(Problem(visit.place.work_path, problem));
  }
  return std::move(*account);
}

void HoldToUserQuota(const Request& request, Visit& visit) {
  wire::Order order = OrderFor(request, visit.place);
  order.set_max_jobs(request.rules.user.max_jobs);
  order.set_max_bytes(request.rules.user.max_bytes);
  order.set_max_age_ns(request.rules.user.max_age);
  const wire::Account account = Call(request, order, visit);
  visit.dumps_of_other_hosts = account.dumps_of_other_hosts();
  const model::TimeNs now = Now();
  for (const wire::Job& told : account.jobs()) {
    const uint32_t cause = std::min(told.cause(), static_cast<uint32_t>(Cause::kUserBytes));
    Job job{.work_path = visit.place.work_path,
            .uid = visit.place.owner.uid,
            .id = model::Printable(told.id()),
            .key = model::Printable(told.key()),
            .program = model::Printable(told.program()),
            .time = std::clamp<model::TimeNs>(told.time_ns(), 0, now),
            .bytes = told.bytes(),
            .failed = told.failed(),
            .spared = told.spared(),
            .in_node_work_path = visit.in_node_work_path,
            .cause = static_cast<Cause>(cause)};
    visit.entries.push_back({std::move(job), told.fingerprint(), told.removed()});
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

// A second keeper looks afresh, and leaves a job that has changed since the first one saw it.
void Evict(const Request& request, Visit& visit) {
  if (visit.evicted.empty()) return;
  wire::Order order = OrderFor(request, visit.place);
  for (const Entry* entry : visit.evicted) {
    wire::Eviction& eviction = *order.add_evictions();
    eviction.set_fingerprint(entry->fingerprint);
    eviction.set_cause(static_cast<uint32_t>(entry->job.cause));
  }
  const wire::Account account = Call(request, order, visit);
  std::map<uint64_t, bool> removed;
  for (const wire::Job& told : account.jobs()) removed[told.fingerprint()] = told.removed();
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

Result<std::vector<Place>> PlacesIn(const fs::path& node_work_path) {
  // The administrator's own path may be a link.
  Result<std::vector<std::string>> names = store::NamesIn(node_work_path / "");
  if (!names) return names.error();
  std::ranges::sort(*names);
  std::vector<Place> places;
  for (const std::string& name : *names) {
    const std::optional<uint32_t> user = config::UserOfFolder(name);
    if (!user && name != store::kTracesFolder) continue;
    const std::optional<struct stat> status = store::StatusOf(node_work_path / name);
    if (!status || !S_ISDIR(status->st_mode) || (user && status->st_uid != *user)) continue;
    if (geteuid() != 0 && geteuid() != status->st_uid) continue;
    places.push_back({.work_path = user ? node_work_path / name : node_work_path,
                      .owner = {status->st_uid, status->st_gid},
                      .look_up = true});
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
