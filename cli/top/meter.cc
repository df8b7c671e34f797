#include "cli/top/meter.h"

#include <algorithm>

#include "jobs/processes.h"

namespace uctrace::cli {
namespace {

std::optional<Rates> RatesBetween(const model::Counters& before, const model::Counters& now) {
  if (now.monotonic_ns <= before.monotonic_ns) return std::nullopt;
  const double seconds =
      (static_cast<double>(now.monotonic_ns) - static_cast<double>(before.monotonic_ns)) / 1e9;
  // A count falls when an operation is taken back.
  const auto rate = [&](uint64_t from, uint64_t to) {
    return to > from ? static_cast<double>(to - from) / seconds : 0;
  };
  const auto useful = [](const model::Counters& totals) {
    return totals.calls - std::min(totals.calls, totals.fruitless_polls);
  };
  Rates rates{rate(useful(before), useful(now)), rate(before.messages, now.messages),
              rate(before.bytes, now.bytes)};
  for (const model::TransportCounters& used : now.transports) {
    if (used.operations == 0) continue;
    const auto found = std::ranges::find_if(before.transports, [&](const auto& earlier) {
      return earlier.name == used.name && earlier.device == used.device;
    });
    const model::TransportCounters earlier =
        found != before.transports.end() ? *found : model::TransportCounters{};
    rates.transports[{used.name, used.device}] = {rate(earlier.operations, used.operations),
                                                  rate(earlier.bytes, used.bytes)};
  }
  return rates;
}

}  // namespace

Rates& Rates::operator+=(const Rates& other) {
  calls += other.calls;
  messages += other.messages;
  bytes += other.bytes;
  for (const auto& [key, transport] : other.transports) {
    transports[key].operations += transport.operations;
    transports[key].bytes += transport.bytes;
  }
  return *this;
}

std::vector<MeteredProcess> Meter::Read(std::vector<jobs::LiveProcess> processes) {
  const auto earlier = std::exchange(last_, {});
  std::vector<MeteredProcess> metered;
  for (jobs::LiveProcess& live : processes) {
    if (!live.report.readable) continue;
    std::optional<Rates> rates;
    if (live.report.totals) {
      const auto key = std::pair(jobs::NodeOf(live), live.report.segment);
      last_[key] = *live.report.totals;
      if (const auto before = earlier.find(key); before != earlier.end()) {
        rates = RatesBetween(before->second, *live.report.totals);
      }
    }
    metered.push_back({std::move(live), std::move(rates)});
  }
  return metered;
}

}  // namespace uctrace::cli
