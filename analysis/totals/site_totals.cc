#include "analysis/totals/site_totals.h"

#include <algorithm>

#include "model/text.h"

namespace uctrace::analysis {
namespace {

// Less of a difference between the ring's calls and the older ones is taken for chance.
constexpr double kLeastExplainedByRing = 0.75;

CallPlace PlaceOfSite(const model::Process& process, model::SiteId id) {
  const model::Site& site = process.sites[id];
  CallPlace place{.call = process.op(site.op).name, .site = model::SiteText(process, id)};
  if (site.frame.locations.empty()) return place;
  place.function = site.frame.locations.front().function;
  place.line = site.frame.locations.front().line;
  return place;
}

std::map<CallPlace, double> StretchesBefore(const model::Process& process, model::SiteId id) {
  const auto rows =
      std::ranges::equal_range(process.predecessors, id, {}, &model::Predecessor::site);
  const auto outside = static_cast<double>(process.sites[id].outside);
  double calls = 0;
  double time = 0;
  for (const model::Predecessor& row : rows) {
    calls += static_cast<double>(row.count);
    time += static_cast<double>(row.time);
  }
  const double expected =
      calls > 0 ? time * static_cast<double>(process.sites[id].count) / calls : 0;
  const double known = expected < kLeastExplainedByRing * outside ? expected : outside;
  std::map<CallPlace, double> stretches;
  if (known < outside) stretches[{}] = outside - known;
  for (const model::Predecessor& row : rows) {
    if (row.time > 0 && known > 0)
      stretches[PlaceOfSite(process, row.previous)] += known * static_cast<double>(row.time) / time;
  }
  return stretches;
}

}  // namespace

std::string PlaceText(const CallPlace& place) {
  if (place.call.empty()) return "?";
  return model::Printable(place.call) + (place.site.empty() ? "" : " at " + place.site);
}

SiteTotal& SiteTotal::operator+=(const SiteTotal& more) {
  site = more.site;
  count += more.count;
  bytes += more.bytes;
  time += more.time;
  outside += more.outside;
  for (const auto& [from, part] : more.stretches) stretches[from] += part;
  return *this;
}

SiteTotals CountSites(const model::Process& process) {
  SiteTotals totals;
  for (model::SiteId id = 1; id < process.sites.size(); ++id) {
    const model::Site& site = process.sites[id];
    if (site.count == 0 || process.op(site.op).layer != Layer::kMpi) continue;
    SiteTotal own{id, site.count, site.bytes, static_cast<double>(site.time)};
    if (process.op(site.op).kind != OpKind::kInit) {
      own.outside = static_cast<double>(site.outside);
      own.stretches = StretchesBefore(process, id);
    }
    totals[PlaceOfSite(process, id)] += own;
  }
  return totals;
}

double GainOfStretch(const SiteTotal& a, const SiteTotal& b, const CallPlace& from) {
  const auto part_of = [&](const SiteTotal& total) {
    const auto found = total.stretches.find(from);
    return found == total.stretches.end() ? 0 : found->second;
  };
  return std::min(part_of(a) - part_of(b), a.outside - b.outside);
}

}  // namespace uctrace::analysis
