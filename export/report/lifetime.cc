#include "analysis/totals/statistics.h"
#include "export/report/history.h"

namespace uctrace::exports::report {
namespace {

using analysis::ProcessIndex;

void AddCalls(const model::Process& process, SeriesTable& table) {
  const auto series_at = [&](model::SiteId id) {
    const model::Site& site = process.sites[id];
    return Series{.category = CategoryOf(process.op(site.op)),
                  .thread = site.thread,
                  .op = site.op,
                  .call = site.op,
                  .site = id};
  };
  // A site has counted the call that its thread is in, but not yet its time.
  std::map<model::SiteId, uint64_t> stuck_bytes;
  for (const model::Thread& thread : process.threads) {
    if (!thread.inside || !thread.call || !thread.polls.empty()) continue;
    if (thread.call->layer != Layer::kMpi) continue;
    const model::Site& site = process.sites[thread.call->site];
    const uint64_t own =
        thread.call->bytes == kUnknownBytes ? 0 : std::min(thread.call->bytes, site.bytes);
    const uint64_t bytes = stuck_bytes[thread.call->site] = site.count == 1 ? site.bytes : own;
    Series series = series_at(thread.call->site);
    series.category = Category::kStuck;
    series.thread = thread.slot;
    series.call = series.op = thread.call->op;
    table.AddLifetime(series, site.count > 0 ? 1 : 0, bytes, thread.call->duration);
  }
  for (model::SiteId id = 1; id < process.sites.size(); ++id) {
    const model::Site& site = process.sites[id];
    if (site.count == 0 || process.op(site.op).layer != Layer::kMpi) continue;
    const auto stuck = stuck_bytes.find(id);
    const bool is_stuck = stuck != stuck_bytes.end();
    table.AddLifetime(series_at(id), site.count - (is_stuck ? 1 : 0),
                      site.bytes - (is_stuck ? stuck->second : 0), site.time);
  }
}

void AddPairs(const Setting& setting, ProcessIndex index, SeriesTable& table) {
  for (const analysis::PairTotal& pair :
       analysis::CountTotals(setting.job, setting.links, {index}).pairs) {
    const Series all = {
        .kind = Kind::kPart, .flags = kSends, .peer = setting.ActorOfRank(pair.dst_rank)};
    const auto flows = setting.Flows(index, pair.dst_rank);
    if (flows.empty()) {
      Series series = all;
      series.flags |= kFarKnown;
      table.AddLifetime(series, pair.messages, pair.bytes);
    }
    for (const analysis::GpuFlow& flow : flows) {
      Series series = all;
      series.flags |= (flow.from ? 0 : kPlaceUnknown) | (flow.to ? kFarKnown : 0);
      series.gpu_route = flow.route;
      series.place = flow.from.value_or(analysis::MemoryLocation{});
      series.far = flow.to.value_or(analysis::MemoryLocation{});
      table.AddLifetime(series, flow.messages, flow.bytes).staged += flow.staged_bytes;
    }
  }
}

}  // namespace

void AddLifetime(const Setting& setting, ProcessIndex index, ProcessData& data) {
  const model::Process& process = setting.job.processes[index];
  AddCalls(process, data.series);
  AddPairs(setting, index, data.series);
  for (const model::Traffic& traffic : process.traffic) {
    if (traffic.count == 0) continue;
    const analysis::MemoryLocation place = analysis::PlaceIn(process, traffic.memory, traffic.gpu);
    data.series.AddLifetime(
        setting.OfOperation(index, traffic.endpoint, traffic.op, place, data.series), traffic.count,
        traffic.bytes);
  }
}

}  // namespace uctrace::exports::report
