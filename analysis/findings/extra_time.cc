#include "analysis/findings/extra_time.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>

#include "analysis/findings/wording.h"
#include "analysis/totals/site_totals.h"
#include "analysis/totals/time_use.h"
#include "model/text.h"

namespace uctrace::analysis {
namespace {

// A stretch or a cause is named from this share of the extra time on.
constexpr double kLeastExplained = 0.25;
// Each of these can account for about so many nanoseconds at most, on a slow day.
constexpr double kNsPerMajorFault = 10e6;
constexpr double kNsPerMinorFault = 10e3;
constexpr double kNsPerIoByte = 1000;

// Its ends. `last` is the later one's row.
std::vector<Evidence> CiteStretch(const CallPlace& from, const CallPlace& to, Evidence last) {
  if (from.call.empty() || from == to) {
    last.detail = from == to ? "between one such call and the next" : "before this call";
    return {last};
  }
  last.detail = "up to this call";
  return {{last.process, model::Printable(from.call), "from this call", from.site}, last};
}

void CiteStretches(const model::Job& job, ProcessIndex slow, ProcessIndex typical, double extra,
                   Finding& finding) {
  const model::Process& process = job.processes[slow];
  SiteTotals usual = CountSites(job.processes[typical]);
  std::multimap<double, std::vector<Evidence>, std::greater<>> stretches;
  for (const auto& [place, own] : CountSites(process)) {
    const OpKind kind = process.op(process.sites[own.site].op).kind;
    if (kind == OpKind::kFinalize) continue;  // Nobody waits in a call for what comes after all.
    const auto cite = [&, site = own.site](double more) {
      return CiteSite(job, slow, site, "in this call",
                      fmt::format("{} more than {}", TimeSpentText(more), Who(job, {typical})));
    };
    for (const auto& [from, time] : own.stretches) {
      const double more = GainOfStretch(own, usual[place], from);
      if (more >= kLeastExplained * extra)
        stretches.emplace(more, CiteStretch(from, place, cite(more)));
    }
    if (const double more = own.time - usual[place].time;
        kind == OpKind::kFileIo && more >= kLeastExplained * extra) {
      stretches.insert({more, {cite(more)}});
    }
  }
  for (const auto& [more, rows] : stretches)
    finding.evidence.insert(finding.evidence.end(), rows.begin(), rows.end());
}

// What a rank's time outside its waits went to, in nanoseconds, and what the kernel counted.
struct Causes {
  double running = 0;
  double delayed = 0;
  double blocked = 0;
  double other_threads = 0;  // Their CPU time.
  double in_kernel = 0;
  double major_faults = 0;
  double minor_faults = 0;
  double io_bytes = 0;
};

// The kernel's counts cover waits in MPI too. Those poll, so they are taken to be as often without
// a CPU as the rest, and never to sleep. A library that does sleep makes `blocked` too large in
// the rank that waits, which only hides a difference.
std::optional<Causes> CausesOf(const model::Process& process, const TimeUse& use) {
  const model::Scheduling& counts = *process.scheduling;
  const model::Thread* thread = use.state;
  if (counts.span == 0 || static_cast<double>(counts.span) < use.run / 2 || thread == nullptr ||
      thread->tid != process.own_pid) {
    return std::nullopt;
  }
  // A call that has not returned is no part of the run, but the counts may reach into it.
  const auto span = static_cast<double>(counts.span);
  const bool ends_in_wait = thread->inside && process.mpi_phase == MpiPhase::kRunning;
  const double beyond = ends_in_wait ? std::max(span - use.run, 0.0) : 0;
  const auto scaled = [&](auto count) {
    return static_cast<double>(count) * use.run / std::max(span - beyond, 1.0);
  };
  const double runnable = std::max(scaled(counts.cpu + counts.delay), 1.0);
  const double blocked = std::clamp(use.run - (runnable - beyond), 0.0, use.work);
  const double delayed = (use.work - blocked) * scaled(counts.delay) / runnable;
  return Causes{.running = use.work - blocked - delayed,
                .delayed = delayed,
                .blocked = blocked,
                .other_threads = scaled(counts.all_cpu - counts.cpu),
                .in_kernel = scaled(counts.all_system),
                .major_faults = scaled(counts.major_faults),
                .minor_faults = scaled(counts.minor_faults),
                .io_bytes = scaled(counts.io_bytes)};
}

class CauseWords {
 public:
  CauseWords(const Causes& slow, const Causes& typical) : slow_(slow), typical_(typical) {}

  double More(double Causes::*cause) const { return slow_.*cause - typical_.*cause; }

  std::string Running() const {
    const double more = More(&Causes::running);
    const std::string time = TimeSpentText(more);
    if (More(&Causes::in_kernel) < more / 2) return fmt::format("computed for {} more", time);
    if (Explains(&Causes::io_bytes, kNsPerIoByte, more))
      return fmt::format("spent {} more on I/O ({})", time, IoText());
    if (Explains(&Causes::minor_faults, kNsPerMinorFault, more)) {
      return fmt::format("spent {} more on paging ({:.0f} more page faults)", time,
                         More(&Causes::minor_faults));
    }
    return fmt::format("ran for {} more, mostly in the kernel", time);
  }

  std::string Delayed() const {
    return fmt::format("waited for a CPU for {} more", TimeSpentText(More(&Causes::delayed)));
  }

  std::string Blocked() const {
    const double more = More(&Causes::blocked);
    const std::string time = TimeSpentText(more);
    if (Explains(&Causes::major_faults, kNsPerMajorFault, more)) {
      return fmt::format("was blocked for {} more, and paged ({:.0f} more major faults)", time,
                         More(&Causes::major_faults));
    }
    if (More(&Causes::other_threads) >= more / 2)
      return fmt::format("slept for {} more while its other threads computed", time);
    if (Explains(&Causes::io_bytes, kNsPerIoByte, more))
      return fmt::format("was blocked for {} more, and did I/O ({})", time, IoText());
    return fmt::format("slept or was blocked for {} more", time);
  }

 private:
  bool Explains(double Causes::*count, double ns_each, double time) const {
    return slow_.*count >= 2 * typical_.*count && More(count) * ns_each >= time;
  }

  std::string IoText() const {
    const double bytes = std::clamp<double>(More(&Causes::io_bytes), 0, INT64_MAX);
    return model::SizeText(static_cast<uint64_t>(bytes)) + " more read or written";
  }

  Causes slow_;
  Causes typical_;
};

// The largest first.
std::vector<std::string> NameCauses(const CauseWords& words, double extra) {
  using Cause = std::pair<double, std::string>;
  std::vector<Cause> causes = {{words.More(&Causes::running), words.Running()},
                               {words.More(&Causes::delayed), words.Delayed()},
                               {words.More(&Causes::blocked), words.Blocked()}};
  std::ranges::sort(causes, std::greater());
  std::vector<std::string> named;
  for (auto& [time, text] : causes) {
    if (time >= kLeastExplained * extra) named.push_back(std::move(text));
  }
  return named;
}

}  // namespace

void ExplainExtraTime(const model::Job& job, ProcessIndex slow, ProcessIndex typical,
                      Finding& finding) {
  const TimeUse own = TimeUseOf(job.processes[slow]);
  const TimeUse other = TimeUseOf(job.processes[typical]);
  const double extra = own.work - other.work;
  const double steady_extra = own.steady_work - other.steady_work;
  if (std::max(extra, steady_extra) < kNotableNs / 2) return;
  CiteStretches(job, slow, typical, steady_extra >= kNotableNs / 2 ? steady_extra : extra, finding);
  // The counts cover all of the run, so one long stretch in either rank could pass for the cause.
  if (std::abs(extra - steady_extra) > std::abs(extra) / 2) return;
  const std::optional<Causes> causes = CausesOf(job.processes[slow], own);
  const std::optional<Causes> usual = CausesOf(job.processes[typical], other);
  if (!causes || !usual) return;
  const std::vector<std::string> named = NameCauses({*causes, *usual}, extra);
  if (named.empty()) return;
  finding.notes.push_back(fmt::format("Compared with {}, {} {}.", Who(job, {typical}),
                                      Who(job, {slow}), fmt::join(named, ", and ")));
}

}  // namespace uctrace::analysis
