#include "jobs/site/tally.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "jobs/site/rows.h"

namespace uctrace::jobs {
namespace {

constexpr uint64_t kLeastBlames = 3;
constexpr double kLeastExcess = 2;
// That any host at all stands out so by chance. Three failures on one of three hosts just do.
constexpr double kMostChance = 1. / 8;

using Rows = std::map<std::string, TallyRow>;

double CoreHoursOf(const model::JobRow& row) {
  const double hours =
      static_cast<double>(std::max<int64_t>(row.end_time - row.start_time, 0)) / 3600e9;
  return hours * std::max({row.world_size, row.ranks, 1}) * row.cores_per_rank;
}

// The binomial distribution's upper tail.
double ChanceOfAtLeast(uint64_t hits, uint64_t trials, double share) {
  const auto all = static_cast<double>(trials);
  double sum = 0;
  for (uint64_t count = hits; count <= trials; ++count) {
    const auto some = static_cast<double>(count);
    sum += std::exp(std::lgamma(all + 1) - std::lgamma(some + 1) - std::lgamma(all - some + 1) +
                    some * std::log(share) + (all - some) * std::log1p(-share));
  }
  return sum;
}

Rows TallyHosts(const std::vector<ListedJob>& jobs, bool only_failed) {
  Rows rows;
  std::map<std::string, uint64_t> parts;
  uint64_t all_parts = 0;
  uint64_t blames = 0;
  for (const ListedJob& job : jobs) {
    const std::vector<std::string> hosts = HostsIn(job.row.hosts);
    const std::vector<std::string> culprits = HostsIn(job.row.culprit_hosts);
    const double hours = CoreHoursOf(job.row);
    for (const std::string& host : hosts) {
      ++parts[host];
      ++all_parts;
      if (only_failed && !job.row.failed) continue;
      TallyRow& row = rows[host];
      ++row.jobs;
      row.failed += job.row.failed ? 1 : 0;
      row.core_hours += hours / static_cast<double>(hosts.size());
    }
    if (!job.row.failed || (hosts.size() > 1 && culprits.size() >= hosts.size())) continue;
    for (const std::string& host : culprits) {
      ++blames;
      ++rows[host].culprit;
      rows[host].core_hours_lost += hours / static_cast<double>(culprits.size());
    }
  }
  for (auto& [host, row] : rows) {
    const double share =
        static_cast<double>(parts[host]) / static_cast<double>(std::max<uint64_t>(all_parts, 1));
    row.expected = share * static_cast<double>(blames);
    row.suspect = row.culprit >= kLeastBlames &&
                  static_cast<double>(row.culprit) >= kLeastExcess * row.expected &&
                  ChanceOfAtLeast(row.culprit, blames, share) * static_cast<double>(parts.size()) <=
                      kMostChance;
  }
  return rows;
}

std::string NameIn(const model::JobRow& row, TallyBy by) {
  if (by != TallyBy::kVerdict) return by == TallyBy::kUser ? row.user : row.program;
  if (!row.verdict.empty()) return row.verdict;
  return row.running ? "running" : model::kInconclusive;
}

}  // namespace

std::vector<TallyRow> Tally(const std::vector<ListedJob>& jobs, TallyBy by, bool only_failed) {
  Rows rows = by == TallyBy::kHost ? TallyHosts(jobs, only_failed) : Rows();
  for (const ListedJob& job : jobs) {
    if (by == TallyBy::kHost || (only_failed && !job.row.failed)) continue;
    TallyRow& row = rows[NameIn(job.row, by)];
    ++row.jobs;
    row.core_hours += CoreHoursOf(job.row);
    if (!job.row.failed) continue;
    ++row.failed;
    row.core_hours_lost += CoreHoursOf(job.row);
  }
  std::vector<TallyRow> sorted;
  for (auto& [name, row] : rows) {
    row.name = name;
    sorted.push_back(std::move(row));
  }
  std::ranges::stable_sort(sorted, std::greater(), [](const TallyRow& row) {
    return std::tie(row.suspect, row.culprit, row.failed, row.jobs);
  });
  return sorted;
}

}  // namespace uctrace::jobs
