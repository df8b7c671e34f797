// A job that from some moment on made the same calls at a lower rate.
//
// Rates differ between a program's phases, so only parts with the same mix of call sites and the
// same sizes are compared.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "analysis/findings/extra_time.h"
#include "analysis/findings/rules.h"
#include "analysis/findings/wording.h"
#include "analysis/totals/pace.h"
#include "analysis/totals/time_use.h"
#include "model/facts.h"
#include "model/text.h"

namespace uctrace::analysis {
namespace {

constexpr double kLeastFall = 0.25;
constexpr double kLeastFallInEachQuarter = 0.13;
constexpr double kLeastLossNs = 500e6;
constexpr double kLeastLossOfRun = 0.08;
constexpr double kLeastBeforeNs = 400e6;
constexpr double kLeastBeforeOfRun = 0.06;  // A shorter start is a warm-up.
constexpr double kLeastCallsInQuarter = 3;
constexpr size_t kRanksSearched = 5;
constexpr double kLeastExplainedByRank = 0.4;  // Of the time that each call has gained.

// Since the end of MPI_Init.
struct Turn {
  double begin = 0;
  double moment = 0;
  double end = 0;
  double score = 0;
};

double FallOf(const SpanTotals& before, const SpanTotals& after) {
  return before.Rate() > 0 ? 1 - after.Rate() / before.Rate() : 0;
}

// The parts begin and end amid a step, which matters less the more calls they have.
bool AreOfTheSameCode(const SpanTotals& a, const SpanTotals& b) {
  const double edge = 1 / std::max(std::min(a.calls, b.calls), 1.0);
  const auto is_alike = [&](double in_a, double in_b) {
    return std::abs(in_a / a.calls - in_b / b.calls) <= 2 + 400 * edge;
  };
  const auto [less, more] = std::minmax({a.bytes / a.calls, b.bytes / b.calls});
  return std::ranges::equal(a.mix, b.mix, is_alike) && more <= less * (1.25 + 4 * edge);
}

// Whether the rate is lower all through, and not because of a pause or two.
bool IsSteady(const PaceCurve& curve, const Turn& turn) {
  const auto part = [&](double from, double to, int number, int parts) {
    return curve.Between(std::lerp(from, to, 1.0 * number / parts),
                         std::lerp(from, to, 1.0 * (number + 1) / parts));
  };
  const SpanTotals first = part(turn.begin, turn.moment, 0, 2);
  for (int quarter = 0; quarter < 16; ++quarter) {
    const SpanTotals before = part(turn.begin, turn.moment, quarter / 4, 4);
    const SpanTotals after = part(turn.moment, turn.end, quarter % 4, 4);
    if (after.calls < kLeastCallsInQuarter || FallOf(before, after) < kLeastFallInEachQuarter)
      return false;
  }
  for (size_t at = 1; at < curve.size(); ++at) {
    const bool is_after = curve.TimeAt(at) > turn.moment && curve.TimeAt(at) <= turn.end;
    if (is_after && curve.TimeAt(at) - curve.TimeAt(at - 1) > (turn.end - turn.moment) / 4)
      return false;
  }
  return AreOfTheSameCode(first, part(turn.begin, turn.moment, 1, 2)) &&
         AreOfTheSameCode(first, part(turn.moment, turn.end, 0, 2)) &&
         AreOfTheSameCode(first, part(turn.moment, turn.end, 1, 2));
}

// As in a test for a change of mean: long parts on both sides count most. 0 if it is too small.
double ScoreOf(const PaceCurve& curve, const SpanTotals& before, const SpanTotals& after) {
  const double fall = FallOf(before, after);
  const bool matters =
      fall >= kLeastFall &&
      fall * after.time >= std::max(kLeastLossNs, kLeastLossOfRun * curve.length()) &&
      before.time >= std::max(kLeastBeforeNs, kLeastBeforeOfRun * curve.length());
  return matters ? fall * fall * before.time * after.time / (before.time + after.time) : 0;
}

// The window at which the job is furthest ahead of an even pace is near it. It lies where the two
// rates add up to the calls around that.
double ExactMoment(const PaceCurve& curve, const Turn& turn) {
  const double even_rate = curve.Between(turn.begin, turn.end).Rate();
  const auto lead_at = [&](size_t index) {
    const SpanTotals past =
        curve.Between(turn.begin, std::clamp(curve.TimeAt(index), turn.begin, turn.end));
    return past.calls - even_rate * past.time;
  };
  size_t at = 1;
  for (size_t next = 2; next + 1 < curve.size(); ++next) {
    if (lead_at(next) > lead_at(at)) at = next;
  }
  const auto [from, to] = std::pair(curve.TimeAt(at - 1), curve.TimeAt(at + 1));
  const double fast = curve.Between(turn.begin, from).Rate();
  const double slow = curve.Between(to, turn.end).Rate();
  if (fast <= slow) return turn.moment;
  const SpanTotals around = curve.Between(from, to);
  return std::clamp(from + (around.calls - slow * around.time) / (fast - slow), from, to);
}

// Its score is 0 if there is none.
Turn FindTurn(const PaceCurve& curve) {
  Turn best;
  for (size_t at = 1; at + 1 < curve.size(); ++at) {
    std::vector<SpanTotals> befores;
    befores.reserve(at);
    for (size_t begin = 0; begin < at; ++begin)
      befores.push_back(curve.Between(curve.TimeAt(begin), curve.TimeAt(at)));
    for (size_t end = curve.size() - 1; end > at; --end) {
      const SpanTotals after = curve.Between(curve.TimeAt(at), curve.TimeAt(end));
      for (size_t begin = 0; begin < at; ++begin) {
        const Turn turn{curve.TimeAt(begin), curve.TimeAt(at), curve.TimeAt(end),
                        ScoreOf(curve, befores[begin], after)};
        if (turn.score <= best.score || !AreOfTheSameCode(befores[begin], after) ||
            !IsSteady(curve, turn)) {
          continue;
        }
        best = turn;
      }
    }
  }
  if (best.score > 0) best.moment = ExactMoment(curve, best);
  return best;
}

bool KeepsFalling(const PaceCurve& curve, double from, double to) {
  const double middle = std::midpoint(from, to);
  return FallOf(curve.Between(from, middle), curve.Between(middle, to)) >= kLeastFallInEachQuarter;
}

struct RankPace {
  ProcessIndex process = 0;
  SpanTotals before;
  SpanTotals after;

  double Fall() const { return FallOf(before, after); }
  double OutsideBefore() const { return before.outside / before.calls; }  // For each call.
  double OutsideAfter() const { return after.outside / after.calls; }
  // The part of the time that each call has gained which it spent outside MPI.
  double Explained() const {
    return (OutsideAfter() - OutsideBefore()) / (1 / after.Rate() - 1 / before.Rate());
  }
};

// ", all on node7", if that tells them from other ranks.
std::string HostPhrase(const model::Job& job, const std::vector<ProcessIndex>& changed,
                       const std::vector<ProcessIndex>& ranks) {
  const auto hosts_of = [&](const std::vector<ProcessIndex>& group) {
    std::set<std::string_view> hosts;
    for (const ProcessIndex index : group) hosts.insert(job.processes[index].Fact(fact::kHost));
    return hosts;
  };
  const std::set<std::string_view> hosts = hosts_of(changed);
  if (hosts.size() != 1 || hosts_of(ranks).size() == 1) return "";
  return fmt::format(", {}on {},", changed.size() > 1 ? "all " : "",
                     model::Printable(*hosts.begin()));
}

void BlameChanged(const model::Job& job, const std::vector<RankPace>& slowed,
                  const std::vector<ProcessIndex>& ranks, Finding& finding) {
  for (const RankPace& rank : slowed) {
    if (rank.Explained() < kLeastExplainedByRank) continue;
    finding.culprits.push_back(rank.process);
    finding.evidence.push_back(
        {.process = rank.process,
         .detail = TimeSpentText(rank.OutsideAfter()) + " outside MPI for each call",
         .note = "before, " + TimeSpentText(rank.OutsideBefore())});
  }
  if (finding.culprits.empty()) {
    finding.summary += " Most of that went to MPI calls, in every rank.";
    finding.advice =
        "Look for other traffic in the network, or for a link or host that has changed.";
    return;
  }
  finding.summary +=
      fmt::format(" From then on {}{} took longer outside MPI.", Who(job, finding.culprits),
                  HostPhrase(job, finding.culprits, ranks));
  finding.advice = kAdviceOnExtraTime;
  const RankPace typical = LowerMedian(slowed, &RankPace::Explained);
  if (typical.Explained() >= kLeastExplainedByRank) return;
  ExplainExtraTime(job, std::ranges::max(slowed, {}, &RankPace::Explained).process, typical.process,
                   finding);
}

}  // namespace

std::vector<Finding> FindSlowdown(const Situation& situation) {
  const model::Job& job = situation.job;
  const std::vector<ProcessIndex> ranks = MpiRanks(situation);
  if (situation.roster.missing() > 0) return {};  // The one that changed may be among those.
  Turn turn;
  model::TimeNs origin = 0;
  bool is_gradual = false;
  const size_t searched = std::min(ranks.size(), kRanksSearched);
  for (size_t number = 0; number < searched; ++number) {
    const PaceCurve curve(job.processes[ranks[number * ranks.size() / searched]]);
    if (const Turn own = FindTurn(curve); own.score > turn.score) {
      turn = own;
      origin = curve.origin();
      is_gradual = KeepsFalling(curve, turn.begin, turn.moment) &&
                   KeepsFalling(curve, turn.moment, turn.end);
    }
  }
  if (turn.score == 0) return {};
  std::vector<RankPace> slowed;
  for (const ProcessIndex index : ranks) {
    const PaceCurve curve(job.processes[index]);
    const RankPace rank{index, curve.Between(turn.begin, turn.moment),
                        curve.Between(turn.moment, turn.end)};
    if (rank.after.calls >= 1 && rank.Fall() >= kLeastFallInEachQuarter) slowed.push_back(rank);
  }
  if (2 * slowed.size() <= ranks.size()) return {};

  const RankPace typical = LowerMedian(slowed, &RankPace::Fall);
  Finding finding = {.kind = FindingKind::kSlowdown};
  finding.moment = origin + static_cast<model::TimeNs>(turn.moment);
  finding.summary = fmt::format(
      "the job's pace {} by {} {} {}, {} into its run. That cost {} in the next {}.",
      is_gradual ? "kept falling, and was lower" : "fell", ShareText(typical.Fall(), 1),
      is_gradual ? "after" : "at", model::TimeText(finding.moment), TimeSpentText(turn.moment),
      TimeSpentText(typical.Fall() * typical.after.time), TimeSpentText(typical.after.time));
  BlameChanged(job, slowed, ranks, finding);
  finding.evidence.push_back({.process = typical.process,
                              .detail = "a call every " + TimeSpentText(1 / typical.after.Rate()),
                              .note = "before, every " + TimeSpentText(1 / typical.before.Rate())});
  return Only(std::move(finding));
}

}  // namespace uctrace::analysis
