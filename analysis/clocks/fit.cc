#include "analysis/clocks/fit.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "analysis/clocks/order_graph.h"
#include "model/bounds.h"

namespace uctrace::analysis {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
// How far a clock's rate is taken to stray from its mean during a job.
constexpr double kMostWander = 2e-6;
constexpr int kSlopeBits = 13;  // Good to 0.03 ppm.
constexpr model::DurationNs kFirstSlack = 1000;
// The job's clock is that of its first host, unless most others differ from that by more than this.
constexpr double kOutlierNs = 10e6;

// No correction outside of them fits the evidence, with the reference's at 0.
struct Bounds {
  Corrections low;
  Corrections high;
};

class Fitter {
 public:
  Fitter(const OrderGraph& graph, size_t hosts, HostIndex reference)
      : graph_(graph), reference_(reference), tolerances_{std::vector<Slopes>(hosts)} {
    tolerances_.slopes[reference] = {0, 0};
  }

  std::optional<ClockFit> Fit(double slack) {
    tolerances_.slack = slack;
    std::optional<Bounds> bounds = FindBounds();
    return bounds ? Choose(*bounds) : std::nullopt;
  }

  // What the evidence says of each clock's rate also bounds it where there is no evidence.
  std::optional<ClockFit> FitWithDrifts() {
    const std::optional<Bounds> bounds = FindBounds();
    if (!bounds) return std::nullopt;
    const std::vector<Slopes> assumed = tolerances_.slopes;
    for (HostIndex host = 0; host < assumed.size(); ++host) {
      if (host == reference_) continue;
      tolerances_.slopes[host] = {LeastSlope(host, bounds->high, bounds->low, 1),
                                  -LeastSlope(host, bounds->low, bounds->high, -1)};
    }
    if (std::optional<ClockFit> fit = Fit(0)) return fit;
    tolerances_.slopes = assumed;
    return Choose(*bounds);
  }

 private:
  std::optional<Corrections> Extreme(Direction direction) const {
    Corrections start(graph_.size(), direction == Direction::kLater ? -kInfinity : kInfinity);
    std::fill_n(start.begin() + static_cast<ptrdiff_t>(graph_.FirstOf(reference_)),
                graph_.TimesOf(reference_).size(), 0);
    return graph_.Relax(std::move(start), direction, tolerances_);
  }

  std::optional<Bounds> FindBounds() const {
    std::optional<Corrections> low = Extreme(Direction::kLater);
    std::optional<Corrections> high = low ? Extreme(Direction::kEarlier) : std::nullopt;
    if (!high) return std::nullopt;
    return Bounds{std::move(*low), std::move(*high)};
  }

  // The least slope of a line that stays between the bounds, less the wander. With a `sign` of -1
  // the bounds are mirrored.
  double LeastSlope(HostIndex host, const Corrections& ceiling, const Corrections& floor,
                    double sign) const {
    const std::span<const model::TimeNs> times = graph_.TimesOf(host);
    const size_t first = graph_.FirstOf(host);
    const auto is_steep_enough = [&](double slope) {
      double highest_start = kInfinity;
      for (size_t i = 0; i < times.size(); ++i) {
        const double rise = slope * static_cast<double>(times[i] - times[0]);
        if (sign * floor[first + i] - rise > highest_start) return false;
        highest_start = std::min(highest_start, sign * ceiling[first + i] - rise);
      }
      return true;
    };
    double too_flat = -kMostDrift;
    for (int halvings = 0; halvings < kSlopeBits; ++halvings) {
      const double step = std::ldexp(kMostDrift, -halvings);
      if (!is_steep_enough(too_flat + step)) too_flat += step;
    }
    return std::max(too_flat - kMostWander, -kMostDrift);
  }

  bool IsBounded(HostIndex host, const Bounds& bounds) const {
    const size_t first = graph_.FirstOf(host);
    return !graph_.TimesOf(host).empty() && std::isfinite(bounds.high[first] - bounds.low[first]);
  }

  // A clock that nothing speaks against is likelier to be right than the middle of wide bounds.
  bool NeedsCorrection(HostIndex host, const Bounds& bounds) const {
    if (!IsBounded(host, bounds)) return false;
    if (tolerances_.slack > 0) return true;
    const size_t first = graph_.FirstOf(host);
    for (size_t i = first; i < first + graph_.TimesOf(host).size(); ++i) {
      if (bounds.low[i] > 0 || bounds.high[i] < 0) return true;
    }
    return false;
  }

  // Each host's own best guess may not go with its neighbours'. The nearest solutions above and
  // below the guesses do, and so does their mean.
  std::optional<ClockFit> Choose(const Bounds& bounds) const {
    const size_t hosts = tolerances_.slopes.size();
    Corrections guess(graph_.size());
    for (HostIndex host = 0; host < hosts; ++host) {
      const bool corrected = NeedsCorrection(host, bounds);
      for (size_t i = graph_.FirstOf(host); i < graph_.FirstOf(host + 1); ++i) {
        guess[i] = corrected ? (bounds.low[i] + bounds.high[i]) / 2
                             : std::max(bounds.low[i], std::min(bounds.high[i], 0.0));
      }
    }
    const auto relax = [&](Direction direction, double of_collectives) {
      std::fill(guess.begin() + static_cast<ptrdiff_t>(graph_.FirstOf(hosts)), guess.end(),
                of_collectives);
      return graph_.Relax(guess, direction, tolerances_);
    };
    const std::optional<Corrections> above = relax(Direction::kLater, -kInfinity);
    const std::optional<Corrections> below =
        above ? relax(Direction::kEarlier, kInfinity) : std::nullopt;
    if (!below) return std::nullopt;
    for (size_t i = 0; i < graph_.FirstOf(hosts); ++i) guess[i] = ((*above)[i] + (*below)[i]) / 2;
    // The way through a synchronization is two steps.
    ClockFit fit{std::vector<HostClock>(hosts), reference_, std::llround(2 * tolerances_.slack)};
    for (HostIndex host = 0; host < hosts; ++host) {
      if (host != reference_) fit.hosts[host] = ClockOf(host, bounds, guess);
    }
    return fit;
  }

  HostClock ClockOf(HostIndex host, const Bounds& bounds, const Corrections& chosen) const {
    HostClock clock{.basis = ClockBasis::kMeasured, .least_error = 2 * tolerances_.slack};
    const bool bounded = IsBounded(host, bounds);
    size_t i = graph_.FirstOf(host);
    for (const model::TimeNs time : graph_.TimesOf(host)) {
      const double error = bounded ? std::max(bounds.high[i] - chosen[i], chosen[i] - bounds.low[i])
                                   : std::abs(chosen[i]);
      clock.knots.push_back({time, chosen[i++], error});
    }
    if (!bounded) {
      clock.basis = ClockBasis::kAssumed;
      clock.least_error += kAssumedClockError;
      return clock;
    }
    const auto [least, most] = tolerances_.slopes[host];
    clock.least_slope = least;
    clock.most_slope = most;
    clock.slope = least > 0 || most < 0 ? (least + most) / 2 : 0;
    return clock;
  }

  const OrderGraph& graph_;
  HostIndex reference_;
  Tolerances tolerances_;
};

// Widens the slack until the evidence fits.
ClockFit FitLoosely(const OrderGraph& graph, size_t hosts, HostIndex reference) {
  for (model::DurationNs slack = kFirstSlack; slack < kMaxNs / 2; slack *= 4) {
    std::optional<ClockFit> fit = Fitter(graph, hosts, reference).Fit(static_cast<double>(slack));
    if (fit) return std::move(*fit);
  }
  const HostClock unknown{.basis = ClockBasis::kAssumed,
                          .least_error = static_cast<double>(kMaxNs)};
  ClockFit fit{std::vector<HostClock>(hosts, unknown), reference, kMaxNs};
  fit.hosts[reference] = {};
  return fit;
}

HostIndex FirstWithEvidence(const OrderGraph& graph, size_t hosts) {
  for (HostIndex host = 0; host < hosts; ++host) {
    if (!graph.TimesOf(host).empty()) return host;
  }
  return 0;
}

HostIndex TypicalHost(const ClockFit& fit) {
  std::vector<std::pair<double, HostIndex>> offsets = {{0, fit.reference}};
  for (HostIndex host = 0; host < fit.hosts.size(); ++host) {
    const HostClock& clock = fit.hosts[host];
    if (clock.basis != ClockBasis::kMeasured) continue;
    offsets.emplace_back(clock.knots.back().correction, host);
  }
  std::ranges::sort(offsets);
  const auto& lower = offsets[(offsets.size() - 1) / 2];
  const auto& upper = offsets[offsets.size() / 2];
  if (lower.first > kOutlierNs) return lower.second;
  return upper.first < -kOutlierNs ? upper.second : fit.reference;
}

// `fit_to` gives the fit for one reference.
template <typename FitTo>
std::optional<ClockFit> FitToTypicalHost(const OrderGraph& graph, size_t hosts,
                                         const FitTo& fit_to) {
  std::optional<ClockFit> fit = fit_to(FirstWithEvidence(graph, hosts));
  const HostIndex typical = fit ? TypicalHost(*fit) : 0;
  if (!fit || typical == fit->reference) return fit;
  std::optional<ClockFit> other = fit_to(typical);
  return other ? other : fit;
}

bool IsInDoubt(const HostClock& clock) {
  return clock.basis == ClockBasis::kAssumed ||
         (!clock.knots.empty() && clock.knots.back().error > kAssumedClockError);
}

}  // namespace

ClockFit FitClocks(size_t hosts, Causality causality, SynchronizingCollective start_up) {
  const OrderGraph graph(hosts, causality);
  ClockFit fit = *FitToTypicalHost(graph, hosts, [&](HostIndex reference) {
    std::optional<ClockFit> exact = Fitter(graph, hosts, reference).FitWithDrifts();
    return exact ? std::move(*exact) : FitLoosely(graph, hosts, reference);
  });
  if (fit.contradiction != 0 || start_up.exits.empty() ||
      std::ranges::none_of(fit.hosts, IsInDoubt)) {
    return fit;
  }
  // Its times do not follow a clock that was set later, so it must not tell of a drift.
  causality.synchronizations.push_back(std::move(start_up));
  const OrderGraph wider(hosts, causality);
  const auto fit_to = [&](HostIndex reference) { return Fitter(wider, hosts, reference).Fit(0); };
  return FitToTypicalHost(wider, hosts, fit_to).value_or(std::move(fit));
}

}  // namespace uctrace::analysis
