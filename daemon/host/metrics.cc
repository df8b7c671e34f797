#include "daemon/host/metrics.h"

#include <prometheus/collectable.h>
#include <prometheus/exposer.h>
#include <prometheus/metric_family.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <memory>

#include "model/job_row.h"

namespace uctrace::daemon {
namespace {

struct Series {
  const char* name;
  const char* help;  // Null if it is another series of the family above.
  const char* label = nullptr;
  const char* value = nullptr;
};

// By Metric.
constexpr std::array kSeries = {
    Series{"uctrace_processes", "Processes that the daemon watches."},
    Series{"uctrace_segment_bytes", "Shared memory in their segments."},
    Series{"uctrace_stalled_jobs", "Jobs that were dumped for a stall and have not moved since."},
    Series{"uctrace_held_dumps",
           "Dead processes whose dumps wait for a place that can be written."},
    Series{"uctrace_stored_jobs", "Jobs in the node's work path, when it was last aged."},
    Series{"uctrace_stored_bytes", "Their size on disk."},
    Series{"uctrace_settings_valid", "0 if the last reload of the settings failed."},
    Series{"uctrace_dumps_total", "Event directories written.", "kind", "schedule"},
    Series{"uctrace_dumps_total", nullptr, "kind", "stackcore"},
    Series{"uctrace_dumps_total", nullptr, "kind", "exit"},
    Series{"uctrace_dump_bytes_total", "Their size."},
    Series{"uctrace_aged_jobs_total", "Jobs that aging has removed."},
    Series{"uctrace_dump_failures_total", "Dumps that were not written.", "cause", "unreadable"},
    Series{"uctrace_dump_failures_total", nullptr, "cause", "unwritable"},
    Series{"uctrace_dump_failures_total", nullptr, "cause", "limit"},
    Series{"uctrace_losses_total", "Records and rows that ended processes had lost.", "cause",
           "overwritten"},
    Series{"uctrace_losses_total", nullptr, "cause", "table_full"},
    Series{"uctrace_losses_total", nullptr, "cause", "malformed"},
    Series{"uctrace_refusals_total", "What the daemon has turned away.", "of", "registration"},
    Series{"uctrace_refusals_total", nullptr, "of", "connection"},
    Series{"uctrace_refusals_total", nullptr, "of", "call"},
};
static_assert(kSeries.size() == static_cast<size_t>(Metric::kRefusedCalls) + 1);

constexpr size_t kServerThreads = 2;

std::array<std::atomic<uint64_t>, kSeries.size()> values;
std::array<std::atomic<uint64_t>, model::kVerdicts.size()> verdict_counts;

class Collector : public prometheus::Collectable {
 public:
  std::vector<prometheus::MetricFamily> Collect() const override {
    std::vector<prometheus::MetricFamily> families;
    for (size_t index = 0; index < kSeries.size(); ++index) {
      const Series& series = kSeries[index];
      if (series.help != nullptr) {
        families.push_back({series.name, series.help,
                            static_cast<Metric>(index) < Metric::kScheduleDumps
                                ? prometheus::MetricType::Gauge
                                : prometheus::MetricType::Counter});
      }
      prometheus::ClientMetric& metric = families.back().metric.emplace_back();
      if (series.label != nullptr) metric.label.push_back({series.label, series.value});
      metric.gauge.value = metric.counter.value = static_cast<double>(values[index]);
    }
    families.push_back({"uctrace_jobs_total", "Jobs whose rank 0 ran on this node.",
                        prometheus::MetricType::Counter});
    for (size_t index = 0; index < verdict_counts.size(); ++index) {
      prometheus::ClientMetric& metric = families.back().metric.emplace_back();
      metric.label.push_back({"verdict", model::kVerdicts[index]});
      metric.counter.value = static_cast<double>(verdict_counts[index]);
    }
    return families;
  }
};

}  // namespace

void Count(Metric metric, uint64_t amount) { values[static_cast<size_t>(metric)] += amount; }
void Set(Metric metric, uint64_t value) { values[static_cast<size_t>(metric)] = value; }

void CountVerdict(const std::string& verdict) {
  ++verdict_counts.at(std::ranges::find(model::kVerdicts, verdict) - model::kVerdicts.begin());
}

Status ServeMetrics(const std::string& address) {
  static const auto collector = std::make_shared<Collector>();
  static std::unique_ptr<prometheus::Exposer> exposer;
  static std::string served;
  if (address == served) return Ok{};
  exposer.reset();  // The new address may have the old port.
  served.clear();
  try {
    exposer =
        address.empty() ? nullptr : std::make_unique<prometheus::Exposer>(address, kServerThreads);
  } catch (const std::exception&) {
    return Error{"cannot serve metrics at " + address +
                 ": the port is taken, or the address is not this node's"};
  }
  if (exposer) exposer->RegisterCollectable(collector);
  served = address;
  return Ok{};
}

}  // namespace uctrace::daemon
