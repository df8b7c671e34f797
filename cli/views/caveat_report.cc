#include "cli/views/caveat_report.h"

#include <algorithm>

#include "analysis/caveats.h"
#include "analysis/names.h"
#include "cli/command.h"
#include "model/facts.h"
#include "model/text.h"

namespace uctrace::cli {
namespace {

int32_t LastOf(const model::RankRange& range) {
  return range.first + static_cast<int32_t>(range.count - 1);
}

void NoteMissingRanks(const model::Job& job) {
  std::string ranges;
  uint64_t count = 0;
  for (const model::RankRange& range : analysis::MissingRanks(job)) {
    ranges += fmt::format("{}{}", count == 0 ? "" : ",", range.first);
    if (range.count > 1) ranges += fmt::format("-{}", LastOf(range));
    count += range.count;
  }
  if (count == 0) return;
  jobs::Note(fmt::format("no readable dump here of {} {} ({} of {})", count == 1 ? "rank" : "ranks",
                         ranges, count, job.world_size));
}

}  // namespace

std::optional<int32_t> RankOrNull(int32_t rank) {
  return rank >= 0 ? std::optional(rank) : std::nullopt;
}

void WriteProblems(const std::vector<model::Problem>& problems, JsonWriter& json) {
  json.Key("problems").Objects(problems, [&](const model::Problem& problem) {
    json.Member("rank", RankOrNull(problem.rank));
    json.Member("path", problem.path);
    json.Member("message", problem.message);
  });
}

void NoteCaveats(const model::Job& job) {
  jobs::NoteProblems(job.problems);
  NoteMissingRanks(job);
  std::vector<std::string> caveats;
  for (const analysis::Caveat& caveat : analysis::FindCaveats(job)) {
    caveats.push_back(analysis::GroupName(job, caveat.processes) + ": " + caveat.message);
  }
  jobs::NoteFirstFew(caveats);
}

void WriteJobAndCaveats(const model::Job& job, JsonWriter& json) {
  WriteJobAndWarnings(job, json);
  WriteProblems(job.problems, json);
}

void WriteJobAndWarnings(const model::Job& job, JsonWriter& json) {
  json.Member("job", job.id);
  json.Member("world_size", job.world_size);
  json.Key("missing_ranks").Objects(analysis::MissingRanks(job), [&](const auto& range) {
    json.Member("first", range.first);
    json.Member("last", LastOf(range));
  });
  json.Key("warnings").Objects(analysis::FindCaveats(job), [&](const analysis::Caveat& caveat) {
    json.Member("kind", caveat.kind);
    json.Member("message", caveat.message);
    json.Key("processes").Objects(caveat.processes, [&](analysis::ProcessIndex index) {
      WriteProcess(job.processes[index], json);
    });
  });
}

void WriteProcess(const model::Process& process, JsonWriter& json, std::optional<int32_t> rank) {
  json.Member("rank", RankOrNull(rank.value_or(process.rank)));
  json.Member("host", process.Fact(fact::kHost));
  json.Member("pid", process.dump.pid);
}

std::optional<std::string_view> TextOrNull(std::string_view text) {
  return text.empty() ? std::nullopt : std::optional(text);
}

}  // namespace uctrace::cli
