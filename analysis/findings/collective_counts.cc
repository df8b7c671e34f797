// Members that made the same kind of collective throughout, but not equally often from one line.
// The calls then pair up across lines, and nothing shows until one is left over.
#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "analysis/findings/evidence.h"
#include "analysis/findings/process_evidence.h"
#include "analysis/findings/rules.h"
#include "analysis/names.h"
#include "analysis/state/stall.h"
#include "model/text.h"

namespace uctrace::analysis {
namespace {

using model::Process;

// A file and a line, or else a module and an offset. The compiler may make two sites of one line.
using Line = std::pair<std::string_view, uint64_t>;

struct Tally {
  uint64_t count = 0;
  model::SiteId site = 0;
};
using Tallies = std::map<Line, Tally>;

Line LineOf(const Process& process, model::SiteId site) {
  const model::Frame& frame = process.sites[site].frame;
  if (!frame.locations.empty() && frame.locations[0].line != 0) {
    return {frame.locations[0].file, frame.locations[0].line};
  }
  if (frame.module < 0) return {"", frame.pc};
  return {process.modules[frame.module].path, frame.pc - process.modules[frame.module].bias};
}

// Empty unless the table holds all of the member's collectives.
Tallies TalliesOf(const Process& process, const model::Comm& row) {
  Tallies tallies;
  uint64_t total = 0;
  for (const model::CollectiveSite& site : process.collective_sites) {
    if (site.comm != row.comm) continue;
    Tally& tally = tallies[LineOf(process, site.site)];
    tally = {tally.count + site.count, site.site};
    total += site.count;
  }
  return total == row.collectives ? tallies : Tallies();
}

// The one line that all members call, and that explains the difference of their totals by itself.
std::optional<Line> LineAtOdds(const CommGroup& group, const std::vector<Tallies>& tallies) {
  std::optional<Line> found;
  for (const auto& [line, first] : tallies.front()) {
    bool shared = true;
    bool differs = false;
    bool explains = true;
    for (size_t i = 0; i < group.size() && shared; ++i) {
      const auto own = tallies[i].find(line);
      shared = own != tallies[i].end();
      if (!shared) break;
      differs |= own->second.count != first.count;
      explains &=
          group[i].row->collectives - own->second.count == group[0].row->collectives - first.count;
    }
    if (!shared || !differs) continue;
    if (found || !explains) return std::nullopt;
    found = line;
  }
  return found;
}

bool HaveHaltedInACollective(const Situation& situation, const CommGroup& group) {
  bool in_collective = false;
  for (const CommMember& member : group) {
    const Activity& activity = situation.activities[member.process];
    const bool waits = activity.stance == Stance::kWaiting && activity.HasLasted();
    if ((!waits && activity.stance != Stance::kFinalized) || activity.stopped ||
        member.row->recent.empty() || ExceptionBehind(situation, member.process) != nullptr) {
      return false;
    }
    in_collective |= waits && AwaitedCollective(situation, member.process, member.row->comm) != 0;
  }
  return in_collective;
}

// Members by their count, the smallest side first.
using Sides = std::vector<std::pair<uint64_t, std::vector<ProcessIndex>>>;

// If the surplus is the newest call, the others may merely not have come to it. That is ruled out
// only where most have finalized instead.
bool IsMerelyAhead(const Situation& situation, const CommGroup& group, const Line& line,
                   const Sides& sides) {
  const CommMember& ahead =
      *std::ranges::max_element(group, {}, [](auto& one) { return one.row->collectives; });
  const Process& process = situation.job.processes[ahead.process];
  if (LineOf(process, ahead.row->recent.back().site) != line) return false;
  const auto& [count, most] = sides.back();
  return count > sides.front().first || most.size() == sides[sides.size() - 2].second.size() ||
         !std::ranges::all_of(most, [&](ProcessIndex index) {
           return situation.activities[index].stance == Stance::kFinalized;
         });
}

std::optional<Finding> Judge(const Situation& situation, const CommGroup& group) {
  const model::Job& job = situation.job;
  std::vector<Tallies> tallies;
  tallies.reserve(group.size());
  for (const CommMember& member : group)
    tallies.push_back(TalliesOf(job.processes[member.process], *member.row));
  const std::optional<Line> line = LineAtOdds(group, tallies);
  if (!line) return std::nullopt;
  std::map<uint64_t, std::vector<ProcessIndex>> by_count;
  for (size_t i = 0; i < group.size(); ++i)
    by_count[tallies[i].at(*line).count].push_back(group[i].process);
  Sides sides(by_count.begin(), by_count.end());
  std::ranges::stable_sort(sides, {}, [](const auto& side) { return side.second.size(); });
  if (IsMerelyAhead(situation, group, *line, sides)) return std::nullopt;

  Finding finding{FindingKind::kCollectiveMismatch};
  const bool tie = sides.back().second.size() == sides[sides.size() - 2].second.size();
  for (size_t side = 0; side < sides.size(); ++side) {
    for (const ProcessIndex index : sides[side].second) {
      if (tie || side + 1 < sides.size()) finding.culprits.push_back(index);
      const auto member = std::ranges::lower_bound(group, index, {}, &CommMember::process);
      const model::SiteId site = tallies[member - group.begin()].at(*line).site;
      const Process& process = job.processes[index];
      finding.evidence.push_back(
          {index, model::Printable(process.op(process.sites[site].op).name),
           fmt::format("{} on {}", model::CountText(sides[side].first, "call"),
                       model::CommName(process, member->row->comm)),
           model::SiteText(process, site)});
    }
  }
  std::ranges::sort(finding.culprits);
  finding.summary = fmt::format(
      "{} called {} at {} {}, but {} {}.", Subject(situation, sides.front().second),
      finding.evidence[0].call, finding.evidence[0].site,
      model::CountText(sides.front().first, "time"), GroupPhrase(job, sides.back().second),
      model::CountText(sides.back().first, "time"));
  for (const ProcessIndex index : situation.roster.members()) AddState(situation, index, finding);
  NoteFate(situation, finding);
  finding.advice = "Whatever decides how often that line runs must be the same in all members.";
  return finding;
}

}  // namespace

std::vector<Finding> FindCollectiveCounts(const Situation& situation) {
  if (!situation.disagreements.empty() || !IsStuck(situation)) return {};
  for (const CommGroup& group : situation.comms.groups()) {
    const auto is_level = [&](const CommMember& one) {
      return one.row->collectives == group[0].row->collectives;
    };
    if (!IsComplete(group) || std::ranges::all_of(group, is_level) ||
        !HaveHaltedInACollective(situation, group))
      continue;
    if (std::optional<Finding> finding = Judge(situation, group)) return {std::move(*finding)};
  }
  return {};
}

}  // namespace uctrace::analysis
