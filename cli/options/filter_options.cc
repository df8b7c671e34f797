#include "cli/options/filter_options.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <ctime>
#include <limits>
#include <optional>

#include "model/text.h"
#include "recorder/units.h"

namespace uctrace::cli {
namespace {

constexpr int64_t kSecond = 1'000'000'000;
constexpr int64_t kLatest = std::numeric_limits<int64_t>::max();

std::vector<std::string_view> SplitAtCommas(std::string_view text) {
  std::vector<std::string_view> parts;
  for (size_t comma = 0; (comma = text.find(',')) != std::string_view::npos;) {
    parts.push_back(text.substr(0, comma));
    text.remove_prefix(comma + 1);
  }
  parts.push_back(text);
  return parts;
}

template <typename T>
std::optional<T> ParseWhole(std::string_view text) {
  T value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end() || text.starts_with('-')) return std::nullopt;
  return value;
}

// "", ".25", or as the dumps' text files write it, ".250.000".
std::optional<int64_t> ParseFraction(std::string_view text) {
  if (text.empty()) return 0;
  if (!text.starts_with('.')) return std::nullopt;
  std::string digits(text);
  std::erase(digits, '.');
  if (digits.empty() || digits.size() > 9) return std::nullopt;
  digits.resize(9, '0');
  return ParseWhole<int64_t>(digits);
}

// Fills `parts` and returns the nanoseconds past the second.
std::optional<int64_t> ParseClock(const std::string& text, const std::string& date, tm& parts) {
  if (const char* rest = strptime(text.c_str(), (date + "%H:%M:%S").c_str(), &parts)) {
    return ParseFraction(rest);
  }
  parts = {};
  const char* rest = strptime(text.c_str(), (date + "%H:%M").c_str(), &parts);
  return rest != nullptr && *rest == 0 ? std::optional<int64_t>(0) : std::nullopt;
}

int64_t Add(int64_t time, int64_t offset) {
  int64_t sum = 0;
  if (__builtin_add_overflow(time, offset, &sum)) return offset < 0 ? -kLatest : kLatest;
  return sum;
}

model::TimeNs LocalSeconds(tm parts) {
  parts.tm_isdst = -1;
  return std::clamp<int64_t>(mktime(&parts), 0, kLatest / kSecond) * kSecond;
}

// That time of day on the day when the job ended, or on the day before if that is nearer the job.
model::TimeNs NearestTimeOfDay(model::DurationNs since_midnight, const analysis::TimeSpan& job) {
  const time_t end = job.end / kSecond;
  tm parts{};
  localtime_r(&end, &parts);
  const auto seconds = static_cast<int>(since_midnight / kSecond);
  parts.tm_hour = seconds / 3600;
  parts.tm_min = seconds / 60 % 60;
  parts.tm_sec = seconds % 60;
  const model::TimeNs same_day = Add(LocalSeconds(parts), since_midnight % kSecond);
  --parts.tm_mday;
  const model::TimeNs day_before = Add(LocalSeconds(parts), since_midnight % kSecond);
  return Add(job.end, -same_day) < std::min<int64_t>(Add(day_before, -job.start), 0) ? day_before
                                                                                     : same_day;
}

}  // namespace

ValueParser IntoNumbers(analysis::NumberSet& target) {
  return [&target](const std::string& value) -> Status {
    for (const std::string_view range : SplitAtCommas(value)) {
      const size_t dash = range.find('-');
      const auto first = ParseWhole<int32_t>(range.substr(0, dash));
      const auto last =
          dash == std::string_view::npos ? first : ParseWhole<int32_t>(range.substr(dash + 1));
      if (!first || !last || *last < *first) {
        return Error{"'" + value + "' is not a number or a list such as 0,4-7"};
      }
      target.ranges.emplace_back(*first, *last);
    }
    return Ok{};
  };
}

ValueParser IntoWords(std::vector<std::string>& target) {
  return [&target](const std::string& value) -> Status {
    for (const std::string_view word : SplitAtCommas(value)) {
      if (word.empty()) return Error{"'" + value + "' has an empty name"};
      target.emplace_back(word);
    }
    return Ok{};
  };
}

ValueParser IntoCount(size_t& target) {
  return [&target](const std::string& value) -> Status {
    target = ParseWhole<size_t>(value).value_or(0);
    if (target == 0) return Error{"'" + value + "' is not a whole number above 0"};
    return Ok{};
  };
}

void DeclareLayers(Options& options, analysis::LayerSet& layers) {
  options.Repeated("--layer", "LAYERS", IntoWords(layers.names),
                   "Only mpi, ucp, uct, application or another layer of the job");
}

Status CheckLayers(const model::Job& job, const analysis::LayerSet& layers) {
  if (layers.names.empty()) return Ok{};
  const std::vector<std::string> known = analysis::LayersOf(job);
  for (const std::string& name : layers.names) {
    const analysis::LayerSet one = {{name}};
    if (std::ranges::any_of(known, [&](const std::string& each) { return one.Admits(each); }))
      continue;
    return Error{fmt::format("--layer: '{}' is no layer of job {}, which has {}", name, job.id,
                             fmt::join(known, ", ")),
                 ErrorCode::kInvalid};
  }
  return Ok{};
}

ValueParser IntoTime(std::optional<TimePoint>& target) {
  return [&target](const std::string& value) -> Status {
    const auto time = TimePoint::Parse(value);
    if (!time) return time.error();
    target = *time;
    return Ok{};
  };
}

void DeclareProcessFilter(Options& options, analysis::ProcessFilter& filter) {
  options.Repeated("--rank", "RANKS", IntoNumbers(filter.ranks), "Only these ranks: 3, or 0,4-7");
  options.Repeated("--pid", "PIDS", IntoNumbers(filter.pids), "Only the processes with these ids");
}

Result<std::vector<analysis::ProcessIndex>> ChooseProcesses(const model::Job& job,
                                                            const analysis::ProcessFilter& filter) {
  auto chosen = analysis::SelectProcesses(job, filter);
  if (!chosen.empty()) return chosen;
  const bool both = !filter.ranks.ranges.empty() && !filter.pids.ranges.empty();
  return Error{fmt::format("job {} has no readable dump with that {}; 'list --job' shows its dumps",
                           job.id,
                           both ? "rank and pid" : (filter.pids.ranges.empty() ? "rank" : "pid"))};
}

Result<TimePoint> TimePoint::Parse(std::string_view text) {
  const std::string whole(text);
  for (const char* date : {"%Y-%m-%d ", "%Y-%m-%dT"}) {
    tm parts{};
    if (const auto fraction = ParseClock(whole, date, parts)) {
      return TimePoint(Base::kEpoch, Add(LocalSeconds(parts), *fraction));
    }
  }
  tm parts{};
  if (const auto fraction = ParseClock(whole, "", parts)) {
    const int64_t seconds = (parts.tm_hour * 60 + parts.tm_min) * 60 + parts.tm_sec;
    return TimePoint(Base::kMidnight, seconds * kSecond + *fraction);
  }
  const bool from_end = text.starts_with('-');
  if (const auto duration = recorder::ParseDuration(text.substr(from_end ? 1 : 0))) {
    const auto offset = static_cast<int64_t>(std::min<uint64_t>(*duration, kLatest));
    return from_end ? TimePoint(Base::kJobEnd, -offset) : TimePoint(Base::kJobStart, offset);
  }
  return Error{"'" + whole + "' is not a time such as 2.5s, -100ms or 14:03:07.250"};
}

model::TimeNs TimePoint::In(const analysis::TimeSpan& job) const {
  if (base_ == Base::kJobStart) return Add(job.start, offset_);
  if (base_ == Base::kJobEnd) return Add(job.end, offset_);
  return base_ == Base::kMidnight ? NearestTimeOfDay(offset_, job) : offset_;
}

}  // namespace uctrace::cli
