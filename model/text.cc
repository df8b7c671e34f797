#include "model/text.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <cinttypes>
#include <cstdio>
#include <ctime>

namespace uctrace::model {
namespace {

constexpr int64_t kSecond = 1'000'000'000;

template <typename... Arguments>
std::string Printf(const char* format, Arguments... arguments) {
  char text[64];
  snprintf(text, sizeof text, format, arguments...);
  return text;
}

bool IsHarmless(uint32_t code) {
  const bool control = code < 0x20 || (code >= 0x7f && code < 0xa0);
  const bool surrogate = code >= 0xd800 && code < 0xe000;
  const bool breaks_or_reorders =
      (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
  return !control && !surrogate && !breaks_or_reorders && code <= 0x10ffff;
}

// The length of the first character if it is valid UTF-8 and harmless, else 0.
size_t HarmlessLength(std::string_view text) {
  constexpr std::array<uint32_t, 5> kLeastOfLength = {0, 0, 0x80, 0x800, 0x10000};
  const auto lead = static_cast<uint8_t>(text[0]);
  if (lead < 0x80) return IsHarmless(lead) ? 1 : 0;
  if (lead < 0xc0 || lead >= 0xf8) return 0;
  const size_t length = lead < 0xe0 ? 2 : (lead < 0xf0 ? 3 : 4);
  if (text.size() < length) return 0;
  uint32_t code = lead & (0x7fU >> length);
  for (size_t i = 1; i < length; ++i) {
    const auto next = static_cast<uint8_t>(text[i]);
    if ((next & 0xc0) != 0x80) return 0;
    code = code << 6 | (next & 0x3f);
  }
  return code >= kLeastOfLength[length] && IsHarmless(code) ? length : 0;
}

std::string Escape(char c) {
  if (c == '\n') return "\\n";
  if (c == '\t') return "\\t";
  if (c == '\r') return "\\r";
  return Printf("\\x%02x", static_cast<uint8_t>(c));
}

std::string LocalTime(TimeNs time, const char* format) {
  const time_t seconds = std::max<TimeNs>(time, 0) / kSecond;
  tm parts{};
  localtime_r(&seconds, &parts);
  char text[32];
  return {text, strftime(text, sizeof text, format, &parts)};
}

int Microseconds(TimeNs time) {
  return static_cast<int>(std::max<TimeNs>(time, 0) % kSecond / 1000);
}

}  // namespace

std::string Printable(std::string_view untrusted) {
  std::string text;
  text.reserve(untrusted.size());
  while (!untrusted.empty()) {
    const size_t length = HarmlessLength(untrusted);
    if (length > 0) {
      text += untrusted.substr(0, length);
    } else {
      text += Escape(untrusted[0]);
    }
    untrusted.remove_prefix(std::max<size_t>(length, 1));
  }
  return text;
}

std::string ShortName(std::string_view function) {
  constexpr std::string_view kAnonymous = "(anonymous namespace)::";
  constexpr std::string_view kOperator = "operator";
  if (function.starts_with('<')) return Printable(function);  // Python's <module>.
  std::string name;
  int depth = 0;
  for (size_t i = 0; i < function.size(); ++i) {
    const char c = function[i];
    const std::string_view rest = function.substr(i);
    if (rest.starts_with(kAnonymous)) {
      i += kAnonymous.size() - 1;
    } else if (depth == 0 && name.ends_with(kOperator) && std::ispunct(c & 0xff) != 0 && c != '_') {
      const size_t length = rest.starts_with("()") ? 2 : rest.find_first_of("( ");
      name += rest.substr(0, length);
      i += rest.substr(0, length).size() - 1;
    } else if (c == '<' || c == '(' || c == '[') {
      ++depth;
    } else if (c == '>' || c == ')' || c == ']') {
      depth = std::max(depth - 1, 0);
    } else if (depth == 0 && rest.starts_with(" const")) {
      i += 5;
    } else if (depth == 0 && c == ' ' && !name.ends_with(kOperator)) {
      // A return type comes before a template's name, and remarks such as [clone .cold] after it.
      if (rest.size() > 1 && (std::isalpha(rest[1] & 0xff) != 0 || rest[1] == '_' ||
                              rest.substr(1).starts_with(kAnonymous))) {
        name.clear();
      }
    } else if (depth == 0) {
      name += c;
    }
  }
  return Printable(name.empty() ? function : name);
}

std::string HexText(uint64_t value) { return Printf("0x%" PRIx64, value); }

std::string SizeText(uint64_t bytes) {
  if (bytes == kUnknownBytes) return "unknown size";
  if (bytes < 1024) return std::to_string(bytes) + " B";
  constexpr std::array<const char*, 6> kUnits = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  double value = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  while (value >= 1023.95) {
    value /= 1024;
    ++unit;
  }
  return Printf("%.1f %s", value, kUnits[unit]);
}

std::string DurationText(DurationNs duration) {
  if (duration < 0) return "-" + DurationText(-std::max(duration, -INT64_MAX));
  if (duration < 1000) return std::to_string(duration) + " ns";
  const auto ns = static_cast<double>(duration);
  if (ns < 999.95e3) return Printf("%.1f us", ns / 1e3);
  if (ns < 999.95e6) return Printf("%.1f ms", ns / 1e6);
  if (ns < 59.95e9) return Printf("%.1f s", ns / 1e9);
  const int64_t seconds = std::max<int64_t>(duration / kSecond, 60);
  const int64_t minutes = seconds / 60;
  const int64_t hours = minutes / 60;
  if (hours == 0) return Printf("%" PRId64 "m %" PRId64 "s", minutes, seconds % 60);
  if (hours < 24) return Printf("%" PRId64 "h %" PRId64 "m", hours, minutes % 60);
  return Printf("%" PRId64 "d %" PRId64 "h", hours / 24, hours % 24);
}

std::string CountText(uint64_t count, std::string_view noun) {
  std::string text = std::to_string(count) + " " + std::string(noun);
  if (count != 1) text += noun.ends_with('s') ? "es" : "s";
  return text;
}

std::string TimeText(TimeNs time) { return LocalTime(time, "%Y-%m-%d %H:%M:%S"); }

std::string PreciseTimeText(TimeNs time) {
  const int microseconds = Microseconds(time);
  return TimeText(time) + Printf(".%03d.%03d", microseconds / 1000, microseconds % 1000);
}

std::string CompactTimeText(TimeNs time) {
  return LocalTime(time, "%Y%m%d%H%M%S") + Printf("%06d", Microseconds(time));
}

std::string RangesText(std::vector<int32_t> numbers) {
  std::ranges::sort(numbers);
  std::string text;
  for (size_t next = 0; next < numbers.size();) {
    const int64_t first = numbers[next];
    int64_t last = first;
    while (next < numbers.size() && numbers[next] <= last + 1) last = numbers[next++];
    if (!text.empty()) text += ',';
    text += std::to_string(first);
    if (last > first) text.append("-").append(std::to_string(last));
  }
  return text;
}

std::string RanksText(std::vector<int32_t> ranks) {
  if (ranks.empty()) return "no rank";
  const bool one = std::ranges::min(ranks) == std::ranges::max(ranks);
  return (one ? "rank " : "ranks ") + RangesText(std::move(ranks));
}

}  // namespace uctrace::model
