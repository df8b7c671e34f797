// Members that disagree on a collective: the verdict if the job is stuck, else a finding.
#include <algorithm>

#include "analysis/findings/evidence.h"
#include "analysis/findings/process_evidence.h"
#include "analysis/findings/rules.h"
#include "analysis/state/stall.h"

namespace uctrace::analysis {
namespace {

// Thousands of communicators can share one mistake.
constexpr size_t kMostFindings = 4;

// How many collectives the furthest member has entered since. The fewer, the likelier the cause.
uint64_t Distance(const Disagreement& disagreement) {
  uint64_t furthest = disagreement.number;
  for (const CommMember& member : *disagreement.group) {
    furthest = std::max(furthest, member.row->collectives);
  }
  return furthest - disagreement.number;
}

std::vector<const Disagreement*> Choose(const Situation& situation, bool stuck) {
  const bool job_is_stuck = IsStuck(situation);
  std::vector<std::pair<uint64_t, const Disagreement*>> ranked;
  for (const Disagreement& disagreement : situation.disagreements) {
    if ((job_is_stuck || HaveHaltedAfter(situation, disagreement)) != stuck) continue;
    ranked.emplace_back(Distance(disagreement), &disagreement);
  }
  std::ranges::sort(ranked);
  ranked.resize(std::min(ranked.size(), kMostFindings));
  std::vector<const Disagreement*> chosen;
  chosen.reserve(ranked.size());
  for (const auto& [distance, disagreement] : ranked) chosen.push_back(disagreement);
  return chosen;
}

Finding Describe(const Situation& situation, const Disagreement& disagreement, FindingKind kind) {
  Finding finding{kind, disagreement.culprits,
                  "the ranks disagree on " + DisagreementText(situation, disagreement) + "."};
  AddSides(situation, disagreement, finding);
  if (disagreement.undecided) {
    finding.notes.emplace_back("Members without a record could make any side the majority.");
  }
  const Position& sample = disagreement.sides.front().front();
  NoteWhereItWasMade(situation.job.processes[sample.process], sample.row->comm, finding);
  return finding;
}

// Those that have not gone past it are still in the call that is cited already.
void AddWhereTheyAreNow(const Situation& situation, const Disagreement& disagreement,
                        Finding& finding) {
  for (const std::vector<Position>& side : disagreement.sides) {
    for (const Position& position : side) {
      const std::vector<Wait>& waits = situation.waits.of[position.process];
      const bool inside = position.call && waits.size() == 1 &&
                          waits[0].call.number == disagreement.number &&
                          waits[0].call.comm == position.row->comm;
      if (inside) continue;
      const size_t before = finding.evidence.size();
      AddState(situation, position.process, finding);
      for (size_t row = before; row < finding.evidence.size(); ++row) {
        std::string& note = finding.evidence[row].note;
        note.insert(0, note.empty() ? "later" : "later, ");
      }
    }
  }
  AddStatesOfTheRest(situation, finding);
}

// On a tie, the side that an exception has led astray is the wrong one.
void BlameThoseThatRaised(const Situation& situation, Finding& finding) {
  std::vector<ProcessIndex> raised;
  std::ranges::copy_if(finding.culprits, std::back_inserter(raised), [&](ProcessIndex index) {
    return ExceptionBehind(situation, index) != nullptr;
  });
  if (!raised.empty()) finding.culprits = std::move(raised);
}

// A collective that failed and ended its rank is cited with the other members' calls.
bool IsPartOfTheVerdict(const Situation& situation, const Disagreement& disagreement) {
  const std::optional<ProcessIndex> failed = situation.ends.FirstIf(EndKind::kError);
  const model::Failure* failure = failed ? situation.ends.of[*failed].failure : nullptr;
  return failure != nullptr && failure->call &&
         situation.job.processes[*failed].op(failure->call->op).kind == OpKind::kCollective &&
         situation.comms.GroupOf(*failed, failure->call->comm) == disagreement.group;
}

}  // namespace

std::vector<Finding> FindCollectiveMismatches(const Situation& situation) {
  std::vector<Finding> findings;
  for (const Disagreement* disagreement : Choose(situation, true)) {
    Finding finding = Describe(situation, *disagreement, FindingKind::kCollectiveMismatch);
    finding.advice =
        "All members must make the same collectives in the same order, with the same root, "
        "operation and size.";
    if (findings.empty()) {
      AddWhereTheyAreNow(situation, *disagreement, finding);
      AddExceptionsToHang(situation, situation.roster.members(), finding);
      BlameThoseThatRaised(situation, finding);
      NoteFate(situation, finding);
    }
    findings.push_back(std::move(finding));
  }
  return findings;
}

std::vector<Finding> FindDifferingCollectives(const Situation& situation) {
  std::vector<Finding> findings;
  for (const Disagreement* disagreement : Choose(situation, false)) {
    if (IsPartOfTheVerdict(situation, *disagreement)) continue;
    Finding finding = Describe(situation, *disagreement, FindingKind::kCollectiveDiffers);
    finding.advice =
        "The job did not hang on it, but its results may be wrong, and with another library or "
        "size it may hang.";
    findings.push_back(std::move(finding));
  }
  return findings;
}

}  // namespace uctrace::analysis
