// Workers that talk only to one master, and spend much of their run waiting for it.
#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "analysis/findings/rules.h"
#include "analysis/findings/wording.h"
#include "analysis/totals/time_use.h"
#include "model/text.h"

namespace uctrace::analysis {
namespace {

using model::Process;

constexpr double kLeastWaitShare = 0.4;
constexpr double kLeastRounds = 3;
// A scheduler also makes ranks take turns, but shorter ones.
constexpr double kShortestTaskNs = 5e6;
constexpr double kShortestTurnWaitNs = 15e6;
constexpr double kLeastBytesPerNs = 0.5;

struct Worker {
  ProcessIndex process = 0;
  TimeUse use;
  double wait = 0;
  double rounds = 0;
  double bytes = 0;
};

// A master, with the medians of its workers.
struct Star {
  ProcessIndex master = 0;
  std::vector<Worker> workers;
  TimeUse use;
  double wait = 0;
  double work = 0;
  double rounds = 0;
};

template <typename Measure>
std::vector<double> Each(const Star& star, Measure measure) {
  std::vector<double> values;
  values.reserve(star.workers.size());
  for (const Worker& worker : star.workers) values.push_back(std::invoke(measure, worker));
  return values;
}

double WorkOf(const Worker& worker) { return worker.use.work; }

double Sum(const std::vector<double>& values) {
  double sum = 0;
  for (const double value : values) sum += value;
  return sum;
}

// Only then is it known whom its sends and receives waited for.
std::optional<int32_t> OnlyPartner(const Process& process) {
  if (process.losses[Drop::kChannels] > 0 || process.losses.malformed > 0) return std::nullopt;
  std::optional<int32_t> partner;
  for (const model::Channel& channel : process.channels) {
    if (channel.sends + channel.received == 0 || channel.peer == process.rank) continue;
    if (partner && *partner != channel.peer) return std::nullopt;
    partner = channel.peer;
  }
  return partner;
}

Worker Measure(const Process& process, ProcessIndex index) {
  Worker worker = {index, TimeUseOf(process)};
  worker.wait =
      worker.use.in_messages + (worker.use.starts_collectives ? 0 : worker.use.in_requests);
  uint64_t sends = 0;
  uint64_t received = 0;
  for (const model::Channel& channel : process.channels) {
    sends += channel.sends;
    received += channel.received;
    worker.bytes += static_cast<double>(channel.sent_bytes + channel.received_bytes);
  }
  worker.rounds =
      static_cast<double>(sends > 0 && received > 0 ? std::min(sends, received) : sends + received);
  return worker;
}

std::vector<Star> FindStars(const Situation& situation) {
  const std::vector<Process>& processes = situation.job.processes;
  std::map<ProcessIndex, std::vector<Worker>> by_master;
  for (const ProcessIndex index : MpiRanks(situation)) {
    const auto master = situation.links.ProcessOfRank(OnlyPartner(processes[index]).value_or(-1));
    if (master) by_master[*master].push_back(Measure(processes[index], index));
  }
  std::vector<Star> stars;
  for (auto& [master, workers] : by_master) {
    // The middle of a chain of three has two such neighbours too.
    const bool chain =
        workers.size() == 2 && workers[0].process < master && master < workers[1].process;
    if (workers.size() < 2 || chain) continue;
    Star star = {master, std::move(workers), TimeUseOf(processes[master])};
    star.wait = LowerMedian(Each(star, &Worker::wait));
    star.work = LowerMedian(Each(star, WorkOf));
    star.rounds = LowerMedian(Each(star, &Worker::rounds));
    const double share = LowerMedian(Each(star, [](auto& w) { return w.wait / (w.use.run + 1); }));
    if (star.wait >= kNotableNs && share >= kLeastWaitShare) stars.push_back(std::move(star));
  }
  return stars;
}

// Else the master, and the others through it, may only be waiting for the slowest.
bool WorkersAreAlike(const Star& star) {
  return std::ranges::max(Each(star, WorkOf)) <= 1.5 * star.work + 0.1 * star.wait;
}

// One wait that is the same for all is the master's start-up, not a queue.
bool WorkersQueue(const Star& star) {
  const auto [least, most] = std::ranges::minmax(Each(star, &Worker::wait));
  return star.rounds >= kLeastRounds || least <= most * 0.6;
}

bool MasterIsBusy(const Star& star) {
  // The time between polls that find nothing looks like work.
  const bool polls =
      static_cast<double>(star.use.fruitless_polls) > Sum(Each(star, &Worker::rounds));
  return !polls && star.use.work >= star.use.run / 2 &&
         star.use.work - star.work >= star.wait / 2 &&
         star.use.work >= std::ranges::max(Each(star, WorkOf)) && WorkersQueue(star);
}

// The master blocks on one named worker at a time, and its workers are all there is.
bool MasterBlocksOnEach(const Process& master, const Star& star) {
  std::vector<int32_t> peers;
  peers.reserve(master.channels.size());
  for (const model::Channel& channel : master.channels) peers.push_back(channel.peer);
  std::ranges::sort(peers);
  peers.erase(std::ranges::unique(peers).begin(), peers.end());
  return peers.size() == star.workers.size() && !star.use.starts_messages && WorkersAreAlike(star);
}

// The master's waits add up to the work of all, where in parallel they would come to that of one.
bool WorkersTakeTurns(const Star& star) {
  const double work = Sum(Each(star, WorkOf));
  return work >= 0.6 * star.use.in_messages && work <= 1.25 * star.use.in_messages &&
         star.work >= kShortestTaskNs * star.rounds &&
         star.wait >= kShortestTurnWaitNs * star.rounds;
}

bool MasterMovesData(const Star& star) {
  return star.workers.size() >= 3 && star.use.in_messages >= star.use.run / 2 &&
         Sum(Each(star, &Worker::bytes)) >= kLeastBytesPerNs * star.use.in_messages;
}

// What kept the workers waiting; empty if it was not the master.
std::string CauseOfWaits(const Process& master, const Star& star) {
  if (MasterIsBusy(star)) {
    return fmt::format("busy outside MPI for {} of its run",
                       ShareText(star.use.work, star.use.run));
  }
  if (!MasterBlocksOnEach(master, star)) return "";
  if (WorkersTakeTurns(star)) return "waiting for one worker at a time";
  if (!MasterMovesData(star)) return "";
  return fmt::format(
      "moving {}, with one worker at a time",
      model::SizeText(static_cast<uint64_t>(std::min(Sum(Each(star, &Worker::bytes)), 1e18))));
}

// Its sites of sends, receives and waits, the one with the most time first.
std::vector<model::SiteId> MessageSites(const Process& process) {
  std::vector<model::SiteId> sites;
  for (model::SiteId site = 1; site < process.sites.size(); ++site) {
    const model::Op& op = process.op(process.sites[site].op);
    if (op.layer == Layer::kMpi && op.kind >= OpKind::kSend && op.kind <= OpKind::kWait) {
      sites.push_back(site);
    }
  }
  std::ranges::stable_sort(sites, std::greater(), [&](auto id) { return process.sites[id].time; });
  return sites;
}

void CiteStar(const model::Job& job, const Star& star, const std::string& cause, Finding& finding) {
  constexpr size_t kMasterSites = 3;
  const Process& master = job.processes[star.master];
  const std::vector<model::SiteId> sites = MessageSites(master);
  for (size_t i = 0; i < std::min(sites.size(), kMasterSites); ++i) {
    finding.evidence.push_back(CiteSite(job, star.master, sites[i],
                                        model::CountText(master.sites[sites[i]].count, "call"),
                                        i == 0 ? cause : ""));
  }
  for (const Worker& worker : star.workers) {
    const std::vector<model::SiteId> own = MessageSites(job.processes[worker.process]);
    finding.evidence.push_back(
        CiteSite(job, worker.process, own.empty() ? 0 : own[0],
                 fmt::format("waited {} of its run", ShareText(worker.wait, worker.use.run)),
                 fmt::format("for rank {}", master.rank)));
  }
}

}  // namespace

std::vector<Finding> FindSerialization(const Situation& situation) {
  const model::Job& job = situation.job;
  Finding finding = {.kind = FindingKind::kSerialization};
  std::vector<ProcessIndex> workers;
  double wait = 0;
  double run = 0;
  for (const Star& star : FindStars(situation)) {
    const std::string cause = CauseOfWaits(job.processes[star.master], star);
    if (cause.empty()) continue;
    finding.culprits.push_back(star.master);
    CiteStar(job, star, cause, finding);
    for (const Worker& worker : star.workers) {
      workers.push_back(worker.process);
      wait += worker.wait;
      run += worker.use.run;
    }
  }
  if (workers.empty()) return {};
  finding.summary = fmt::format("{} spent {} of their run, {} in all, waiting to be served by {}.",
                                Who(job, workers), ShareText(wait, run), TimeSpentText(wait),
                                Who(job, finding.culprits));
  finding.advice =
      "More workers will not help. Move work from the master to them, give all of them work before "
      "waiting for any, or use a collective.";
  return Only(std::move(finding));
}

}  // namespace uctrace::analysis
