#include "cli/views/clocks.h"

#include <algorithm>
#include <cmath>

#include "cli/views/job_summary.h"
#include "model/text.h"

namespace uctrace::cli {
namespace {

using analysis::ClockBasis;
using Host = analysis::ClockReport::Host;
using model::DurationText;

constexpr size_t kMostHosts = 3;
constexpr double kPpm = 1e6;

std::string_view Name(ClockBasis basis) {
  if (basis == ClockBasis::kReference) return "reference";
  return basis == ClockBasis::kMeasured ? "measured" : "assumed";
}

double InPpm(double fraction) { return std::round(fraction * kPpm * 100) / 100; }

// The clocks that are furthest off, of those that are known to be off.
void PrintOffsets(const std::vector<Host>& hosts, Output& out) {
  std::vector<const Host*> off;
  for (const Host& host : hosts) {
    if (std::abs(host.offset) >= analysis::kMillisecond) off.push_back(&host);
  }
  std::ranges::stable_sort(off, std::greater(), [](auto* host) { return std::abs(host->offset); });
  for (size_t i = 0; i < std::min(off.size(), kMostHosts); ++i) {
    const Host& host = *off[i];
    const std::string drift =
        host.drift == 0 ? ""
                        : fmt::format(" and {} {:.1f} ppm", host.drift > 0 ? "gains" : "loses",
                                      std::abs(host.drift) * kPpm);
    out.Print("  The clock of {} is {} {}{}; its times are corrected.\n",
              model::Printable(host.name), DurationText(std::abs(host.offset)),
              host.offset > 0 ? "ahead" : "behind", drift);
  }
  if (off.size() > kMostHosts) {
    out.Print("  So are those of {}; --format json lists all.\n",
              model::CountText(off.size() - kMostHosts, "more host"));
  }
}

void PrintAssumption(const std::vector<Host>& hosts, Output& out) {
  std::string names;
  size_t count = 0;
  model::DurationNs error = 0;
  for (const Host& host : hosts) {
    if (host.basis != ClockBasis::kAssumed) continue;
    if (++count <= kMostHosts) names += (count == 1 ? "" : ", ") + model::Printable(host.name);
    error = std::max(error, host.error);
  }
  if (count == 0) return;
  if (count > kMostHosts) names += fmt::format(" and {} more", count - kMostHosts);
  out.Print("  The record does not bound the {} of {}: an error of {} is assumed.\n",
            count == 1 ? "clock" : "clocks", names, DurationText(error));
}

}  // namespace

void PrintHeadingAndClocks(const jobs::LoadedJob& selected, const analysis::ClockReport& clocks,
                           Output& out) {
  PrintHeading(selected, out, clocks.start);
  if (clocks.hosts.empty()) return;
  out.Print("Times are by the clock of {}, to within {} on other hosts.\n",
            model::Printable(clocks.hosts[clocks.reference].name), DurationText(clocks.error));
  PrintOffsets(clocks.hosts, out);
  PrintAssumption(clocks.hosts, out);
  if (clocks.contradiction == 0) return;
  out.Print(
      "  The times contradict each other, as after a clock was set. A message may seem to arrive "
      "up to {} before it was sent.\n",
      DurationText(clocks.contradiction));
}

void WriteClocks(const analysis::ClockReport& clocks, JsonWriter& json) {
  if (clocks.hosts.empty()) return;
  json.Key("clocks").Object([&] {
    json.Member("reference", clocks.hosts[clocks.reference].name);
    json.Member("error_ns", clocks.error);
    json.Member("contradiction_ns", clocks.contradiction);
    json.Key("hosts").Objects(clocks.hosts, [&](const Host& host) {
      const auto unless_assumed = [&](double fraction) {
        return host.basis == ClockBasis::kAssumed ? std::nullopt : std::optional(InPpm(fraction));
      };
      json.Member("host", host.name);
      json.Member("basis", Name(host.basis));
      json.Member("offset_ns", host.offset);
      json.Member("error_ns", host.error);
      json.Member("drift_ppm", unless_assumed(host.drift));
      json.Member("drift_error_ppm", unless_assumed(host.drift_error));
    });
  });
}

}  // namespace uctrace::cli
