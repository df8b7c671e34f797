#include "analysis/totals/site_totals.h"

#include <algorithm>
#include <map>

#include "model/text.h"

namespace uctrace::analysis {
namespace {

CallPlace PlaceOfSite(const model::Process& process, model::SiteId id) {
  const model::Site& site = process.sites[id];
  CallPlace place{.call = process.op(site.op).name, .site = model::SiteText(process, id)};
  if (site.frame.locations.empty()) return place;
  place.function = site.frame.locations.front().function;
  place.line = site.frame.locations.front().line;
  return place;
}

CallPlace PlaceBefore(const model::Process& process, model::SiteId id) {
  const auto found = std::ranges::lower_bound(process.predecessors, std::pair(id, model::SiteId{}));
  const bool known = found != process.predecessors.end() && found->first == id;
  return known ? PlaceOfSite(process, found->second) : CallPlace{};
}

void AddSiteTotal(const SiteTotal& part, SiteTotal& sum) {
  sum.count += part.count;
  sum.bytes += part.bytes;
  sum.time += part.time;
  sum.outside += part.outside;
}

}  // namespace

std::string PlaceText(const CallPlace& place) {
  if (place.call.empty()) return "?";
  return model::Printable(place.call) + (place.site.empty() ? "" : " at " + place.site);
}

std::vector<SiteTotal> CountSites(const model::Process& process) {
  std::vector<SiteTotal> parts;
  for (model::SiteId id = 1; id < process.sites.size(); ++id) {
    const model::Site& site = process.sites[id];
    if (site.count == 0 || process.op(site.op).layer != Layer::kMpi) continue;
    const bool is_first = process.op(site.op).kind == OpKind::kInit;
    parts.push_back({PlaceOfSite(process, id), PlaceBefore(process, id), id, site.count, site.bytes,
                     static_cast<double>(site.time),
                     is_first ? 0 : static_cast<double>(site.outside)});
  }
  std::ranges::sort(parts, [](const SiteTotal& a, const SiteTotal& b) {
    return a.place == b.place ? a.outside > b.outside : a.place < b.place;
  });
  std::vector<SiteTotal> totals;
  for (SiteTotal& part : parts) {
    if (!totals.empty() && totals.back().place == part.place) {
      AddSiteTotal(part, totals.back());
    } else {
      totals.push_back(std::move(part));
    }
  }
  return totals;
}

std::vector<SiteSummary> SummarizeSites(const model::Job& job,
                                        const std::vector<ProcessIndex>& processes) {
  std::map<CallPlace, SiteSummary> by_place;
  for (const ProcessIndex index : processes) {
    for (SiteTotal& total : CountSites(job.processes[index])) {
      SiteSummary& summary = by_place[total.place];
      AddSiteTotal(total, summary.sum);
      summary.processes.push_back(index);
      if (summary.processes.size() > 1 && total.outside <= summary.longest_outside) continue;
      summary.sum.place = std::move(total.place);
      summary.sum.previous = std::move(total.previous);
      summary.most_outside = index;
      summary.longest_outside = total.outside;
    }
  }
  std::vector<SiteSummary> summaries;
  summaries.reserve(by_place.size());
  for (auto& [place, summary] : by_place) summaries.push_back(std::move(summary));
  return summaries;
}

}  // namespace uctrace::analysis
