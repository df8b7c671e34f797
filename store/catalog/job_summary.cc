#include "store/catalog/job_summary.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "model/text.h"
#include "store/catalog/failure.h"

namespace uctrace::store {
namespace {

constexpr size_t kMostPhrases = 2;
constexpr size_t kLongestRankList = 24;

std::vector<const DumpEntry*> NewestOfEachProcess(const JobEntry& job) {
  std::map<std::tuple<std::string_view, int32_t, model::TimeNs>, const DumpEntry*> newest;
  for (const DumpEntry& dump : job.dumps) {
    const DumpEntry*& held = newest[{dump.host, dump.pid, dump.start_time}];
    const auto age = [](const DumpEntry& d) {
      return std::tuple(d.death && !d.live, d.live, d.time);
    };
    if (held == nullptr || age(*held) < age(dump)) held = &dump;
  }
  std::vector<const DumpEntry*> dumps;
  dumps.reserve(newest.size());
  for (const auto& [process, dump] : newest) dumps.push_back(dump);
  return dumps;
}

std::string EndText(const DumpEntry& dump) {
  if (dump.live) return dump.death ? "ended, not dumped yet" : "running";
  if (!dump.death) return "no end recorded";
  std::string text = model::DeathText(*dump.death);
  if (dump.death->exit_code != 0 || !IsFailure(dump)) return text;
  return text + (dump.mpi_phase == MpiPhase::kFinalizing ? " in" : " before") + " MPI_Finalize";
}

// Lower comes first: crashes, other abnormal ends, the living, normal ends.
std::pair<int, model::TimeNs> Urgency(const DumpEntry& dump) {
  if (!dump.death) return {2, 0};
  if (!IsFailure(dump)) return {3, 0};
  return {model::IsFaultSignal(dump.death->signal.value_or(0)) ? 0 : 1, dump.death->time};
}

std::string RanksOrProcesses(const std::vector<int32_t>& ranks) {
  if (std::ranges::min(ranks) < 0) return model::CountText(ranks.size(), "process");
  const std::string list = model::RanksText(ranks);
  return list.size() <= kLongestRankList ? list : model::CountText(ranks.size(), "rank");
}

std::string EndingOfAll(std::vector<const DumpEntry*> dumps) {
  std::ranges::stable_sort(dumps, {}, [](const DumpEntry* dump) { return Urgency(*dump); });
  std::vector<std::string> order;
  std::map<std::string, std::vector<int32_t>> ranks;
  for (const DumpEntry* dump : dumps) {
    const auto [entry, fresh] = ranks.try_emplace(EndText(*dump));
    if (fresh) order.push_back(entry->first);
    entry->second.push_back(dump->rank);
  }
  if (order.size() == 1) return order[0];
  std::string text;
  for (size_t i = 0; i < std::min(order.size(), kMostPhrases); ++i) {
    text += fmt::format("{}{} {}", i == 0 ? "" : "; ", RanksOrProcesses(ranks[order[i]]), order[i]);
  }
  return order.size() > kMostPhrases ? text + "; ..." : text;
}

// A tool that a rank or its script has started inherits the rank's number, but is not the rank.
std::string Ending(std::vector<const DumpEntry*> dumps) {
  std::set<int32_t> in_mpi;
  for (const DumpEntry* dump : dumps) {
    if (dump->rank >= 0 && dump->mpi_phase != MpiPhase::kNotStarted) in_mpi.insert(dump->rank);
  }
  size_t failed = 0;
  std::erase_if(dumps, [&](const DumpEntry* dump) {
    const bool is_tool = dump->mpi_phase == MpiPhase::kNotStarted && in_mpi.contains(dump->rank);
    if (is_tool && IsFailure(*dump)) ++failed;
    return is_tool;
  });
  const std::string text = EndingOfAll(std::move(dumps));
  return failed == 0 ? text : text + "; " + model::CountText(failed, "other process") + " failed";
}

std::string ProgramNames(const std::vector<const DumpEntry*>& dumps) {
  std::set<std::string> names;
  for (const DumpEntry* dump : dumps) names.insert(std::filesystem::path(dump->program).filename());
  std::string text;
  size_t shown = 0;
  for (const std::string& name : names) {
    if (shown == kMostPhrases) return text + ", ...";
    text += (shown++ == 0 ? "" : ", ") + name;
  }
  return text;
}

std::optional<model::TraceSummary> TraceOf(const std::vector<const DumpEntry*>& dumps) {
  std::optional<model::TraceSummary> sum;
  for (const DumpEntry* dump : dumps) {
    if (!dump->trace) continue;
    if (!sum) sum.emplace();
    sum->bytes += dump->trace->bytes;
    sum->records += dump->trace->records;
    sum->missing += dump->trace->missing;
    sum->at_limit |= dump->trace->at_limit;
  }
  return sum;
}

}  // namespace

JobSummary Summarize(const JobEntry& job) {
  const std::vector<const DumpEntry*> dumps = NewestOfEachProcess(job);
  std::set<int32_t> ranks;
  std::set<std::string> hosts;
  for (const DumpEntry* dump : dumps) {
    if (dump->rank >= 0) ranks.insert(dump->rank);
    hosts.insert(dump->host);
  }
  std::string size = model::CountText(dumps.size(), "process");
  if (job.world_size > 0) {
    size = model::CountText(job.world_size, "rank");
    if (std::ssize(ranks) != job.world_size) size = fmt::format("{} of {}", ranks.size(), size);
  }
  return {ProgramNames(dumps), dumps.size(),  ranks.size(), {hosts.begin(), hosts.end()}, size,
          Ending(dumps),       TraceOf(dumps)};
}

model::JobRow RowOf(const JobEntry& job) {
  const JobSummary summary = Summarize(job);
  model::JobRow row{.key = job.key,
                    .id = job.id,
                    .uid = job.dumps.front().uid,
                    .program = summary.program,
                    .launcher = job.launcher,
                    .hosts = fmt::to_string(fmt::join(summary.hosts, ",")),
                    .start_time = job.start_time,
                    .world_size = job.world_size,
                    .ranks = static_cast<int32_t>(summary.ranks),
                    .failed = HasFailed(job),
                    .ending = summary.ending};
  bool all_ended = true;
  for (const DumpEntry* dump : NewestOfEachProcess(job)) {
    const bool timed = dump->death && dump->death->time != 0;
    row.end_time = std::max(row.end_time, timed ? dump->death->time : dump->time);
    row.running |= dump->live && !dump->death;
    all_ended &= dump->death.has_value();
    if (!dump->verdict.empty()) row.verdict = dump->verdict;
  }
  row.failed |= !row.verdict.empty();
  if (!row.failed && all_ended) {
    row.whole = row.ranks >= row.world_size;
    row.verdict = row.whole ? model::kHealthy : model::kInconclusive;
  }
  return row;
}

}  // namespace uctrace::store
