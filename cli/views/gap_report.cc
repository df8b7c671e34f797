#include "cli/views/gap_report.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "analysis/names.h"
#include "cli/command.h"
#include "model/text.h"

namespace uctrace::cli {
namespace {

using model::CountText;
using model::GapCause;

struct Words {
  std::string_view name;
  std::string_view why;
};

constexpr std::array<Words, 4> kWords = {{
    {"wrapped", "the ring has wrapped"},
    {"outrun", "the ring wrapped before the daemon had read it"},
    {"size_limit", "the trace had no more room"},
    {"damaged", "the record is damaged"},
}};

struct Total {
  std::set<analysis::ProcessIndex> processes;
  uint64_t gaps = 0;
  uint64_t records = 0;
  model::TimeNs start = INT64_MAX;
  model::TimeNs end = 0;
};

std::string Sentence(GapCause cause, const Total& total, model::TimeNs last) {
  if (cause == GapCause::kWrapped) {
    return fmt::format(
        "the rings have wrapped and {} are gone; the timeline is whole for its last {}, from {}. "
        "UCTRACE_BUFFER_SIZE sets how much is kept, and `run --trace` keeps all. A rank that ends "
        "well without `run` keeps only its last events, unless UCTRACE_FULL_HISTORY is 1.",
        CountText(total.records, "older event"),
        model::DurationText(std::max<int64_t>(last - total.end, 0)),
        model::PreciseTimeText(total.end));
  }
  return fmt::format("the trace lacks {} in {} between {} and {}: {}. {}",
                     CountText(total.records, "event"), CountText(total.gaps, "gap"),
                     model::PreciseTimeText(total.start), model::PreciseTimeText(total.end),
                     kWords[static_cast<size_t>(cause)].why,
                     cause == GapCause::kOutrun ? "A larger UCTRACE_BUFFER_SIZE gives it more time."
                                                : "`run --trace-size` sets the limit.");
}

}  // namespace

std::string_view CauseName(GapCause cause) { return kWords[static_cast<size_t>(cause)].name; }

std::string GapText(const model::Gap& gap) {
  return fmt::format("{} over {}: {}", CountText(gap.records, "event"),
                     model::DurationText(gap.end - gap.start),
                     kWords[static_cast<size_t>(gap.cause)].why);
}

void NoteGaps(const model::Job& job, const jobs::MergedHistory& history) {
  std::map<GapCause, Total> totals;
  for (const auto& [process, gap] : history.gaps()) {
    if (gap.cause == GapCause::kDamaged) continue;
    Total& total = totals[gap.cause];
    total.processes.insert(process);
    ++total.gaps;
    total.records += gap.records;
    total.start = std::min(total.start, gap.start);
    total.end = std::max(total.end, gap.end);
  }
  model::TimeNs last = 0;
  for (const analysis::Coverage& span : history.coverage()) last = std::max(last, span.last);
  for (const auto& [cause, total] : totals) {
    const std::vector processes(total.processes.begin(), total.processes.end());
    Note(analysis::GroupName(job, processes) + ": " + Sentence(cause, total, last));
  }
}

}  // namespace uctrace::cli
