#include <cmath>

#include "analysis/totals/pace.h"
#include "analysis/totals/site_totals.h"
#include "cli/print/json_writer.h"
#include "cli/views/annotations.h"
#include "cli/views/caveat_report.h"
#include "cli/views/stats.h"
#include "cli/views/stats_parts.h"
#include "model/facts.h"
#include "model/text.h"

namespace uctrace::cli {
namespace {

void WriteCall(const model::Job& job, const analysis::CallTotal& call, JsonWriter& json) {
  WriteEnd("rank", job.processes[call.process], json);
  json.Member("name", call.name);
  json.Member("count", call.count);
  json.Member("seconds", static_cast<double>(call.time) / 1e9);
  json.Member("fruitless", call.fruitless);
  json.Member("bytes", call.bytes);
}

void WriteTransport(const model::Job& job, const analysis::TransportTotal& row, JsonWriter& json) {
  WriteEnd("src", job.processes[row.src], json);
  if (row.dst) {
    WriteEnd("dst", job.processes[*row.dst], json);
  } else {
    json.Member("dst", nullptr);
  }
  json.Member("transport", row.transport);
  json.Member("device", row.device);
  json.Member("memory_domain", row.domain);
  json.Member("op", row.op);
  json.Member("count", row.count);
  json.Member("bytes", row.bytes);
  json.Member("retries", row.retries);
  json.Member("errors", row.errors);
}

void WritePlace(const analysis::CallPlace& place, JsonWriter& json) {
  json.Member("name", TextOrNull(place.call));
  json.Member("site", TextOrNull(place.site));
}

void WriteSites(const model::Process& process, JsonWriter& json) {
  for (const auto& entry : analysis::CountSites(process)) {
    const analysis::SiteTotal& total = entry.second;
    json.Object([&] {
      WriteEnd("rank", process, json);
      WritePlace(entry.first, json);
      json.Member("count", total.count);
      json.Member("bytes", total.bytes);
      json.Member("seconds", total.time / 1e9);
      json.Member("outside_seconds", total.outside / 1e9);
      json.Key("previous").Objects(total.stretches, [&](const auto& stretch) {
        WritePlace(stretch.first, json);
        json.Member("outside_seconds", stretch.second / 1e9);
      });
    });
  }
}

void WriteWindows(const model::Process& process, JsonWriter& json) {
  const analysis::PaceCurve curve(process);
  for (size_t at = 1; at < curve.size(); ++at) {
    const analysis::SpanTotals window = curve.Between(curve.TimeAt(at - 1), curve.TimeAt(at));
    json.Object([&] {
      WriteEnd("rank", process, json);
      json.Member("start_seconds", curve.TimeAt(at - 1) / 1e9);
      json.Member("seconds", window.time / 1e9);
      json.Member("outside_seconds", window.outside / 1e9);
      json.Member("calls", std::llround(window.calls));
      json.Member("bytes", std::llround(window.bytes));
    });
  }
}

void WriteLosses(const model::Process& process, JsonWriter& json) {
  const model::Losses& losses = process.losses;
  WriteProcess(process, json);
  json.Member("overwritten", losses.overwritten);
  json.Member("unsettled", losses.unsettled);
  json.Member("malformed", losses.malformed);
  json.Key("dropped").Object([&] {
    for (uint32_t cause = 0; cause < kDropKinds; ++cause) {
      if (losses.dropped[cause] == 0) continue;
      json.Member(model::Name(static_cast<Drop>(cause)), losses.dropped[cause]);
    }
  });
}

}  // namespace

void WriteEnd(const std::string& key, const model::Process& process, JsonWriter& json) {
  json.Member(key, RankOrNull(process.rank));
  if (process.rank >= 0) return;
  const std::string prefix = key == "rank" ? "" : key + "_";
  json.Member(prefix + "host", process.Fact(fact::kHost));
  json.Member(prefix + "pid", process.dump.pid);
}

void WriteStatistics(const model::Job& job, const analysis::Statistics& statistics,
                     const GpuStatistics& gpus, Output& out) {
  JsonWriter json(out);
  const auto write_call = [&](const analysis::CallTotal& call) { WriteCall(job, call, json); };
  json.Object([&] {
    WriteJobAndCaveats(job, json);
    json.Key("waits").Objects(statistics.waits, [&](const analysis::WaitTotal& wait) {
      WriteEnd("rank", job.processes[wait.process], json);
      json.Member("run_seconds", wait.run / 1e9);
      json.Member("waited_seconds", wait.waited / 1e9);
    });
    json.Key("calls").Objects(statistics.mpi_calls, write_call);
    json.Key("sites").Array([&] {
      for (const auto index : statistics.processes) WriteSites(job.processes[index], json);
    });
    json.Key("windows").Array([&] {
      for (const auto index : statistics.processes) WriteWindows(job.processes[index], json);
    });
    json.Key("pairs").Objects(statistics.pairs, [&](const analysis::PairTotal& pair) {
      WriteEnd("src", job.processes[pair.src], json);
      json.Member("dst", RankOrNull(pair.dst_rank));
      json.Member("messages", pair.messages);
      json.Member("bytes", pair.bytes);
    });
    json.Key("transports").Objects(statistics.transports, [&](const auto& row) {
      WriteTransport(job, row, json);
    });
    WriteGpuStatistics(job, gpus, json);
    json.Key("ucp_calls").Objects(statistics.ucp_calls, write_call);
    json.Key("other_layers").Objects(statistics.other_calls, [&](const auto& layer) {
      json.Member("layer", layer.first);
      json.Key("calls").Objects(layer.second, write_call);
    });
    WriteAnnotationTotals(job, statistics.processes, json);
    json.Key("losses").Objects(job.processes, [&](const auto& each) { WriteLosses(each, json); });
  });
}

}  // namespace uctrace::cli
