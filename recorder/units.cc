#include "recorder/units.h"

#include <algorithm>
#include <initializer_list>

namespace uctrace::recorder {
namespace {

struct Unit {
  std::initializer_list<std::string_view> names;
  uint64_t factor;
};

std::string_view Trim(std::string_view text) {
  const auto blank = [](char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; };
  while (!text.empty() && blank(text.front())) text.remove_prefix(1);
  while (!text.empty() && blank(text.back())) text.remove_suffix(1);
  return text;
}

// Ignores case without asking the program's locale.
bool IsOneOf(std::string_view text, std::initializer_list<std::string_view> names) {
  const auto same = [](char c, char lower) { return (c >= 'A' && c <= 'Z' ? c + 32 : c) == lower; };
  return std::ranges::any_of(
      names, [&](std::string_view name) { return std::ranges::equal(text, name, same); });
}

std::optional<uint64_t> ParseQuantity(std::string_view text, std::initializer_list<Unit> units) {
  text = Trim(text);
  long double value = 0;
  long double divisor = 1;
  bool point = false;
  bool digits = false;
  for (; !text.empty(); text.remove_prefix(1)) {
    const char c = text.front();
    if (c == '.' && !point) {
      point = true;
    } else if (c >= '0' && c <= '9') {
      digits = true;
      value = value * 10 + (c - '0');
      if (point) divisor *= 10;
    } else {
      break;
    }
  }
  for (const Unit& unit : units) {
    const long double total = value * unit.factor / divisor;
    if (digits && total < 9e18L && IsOneOf(Trim(text), unit.names)) {
      return static_cast<uint64_t>(total);
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<uint64_t> ParseSize(std::string_view text) {
  return ParseQuantity(text, {{{"", "b"}, 1},
                              {{"k", "kb", "kib"}, uint64_t{1} << 10},
                              {{"m", "mb", "mib"}, uint64_t{1} << 20},
                              {{"g", "gb", "gib"}, uint64_t{1} << 30},
                              {{"t", "tb", "tib"}, uint64_t{1} << 40}});
}

std::optional<uint64_t> ParseDuration(std::string_view text) {
  constexpr uint64_t kSecond = 1'000'000'000;
  return ParseQuantity(text, {{{"ms"}, kSecond / 1000},
                              {{"", "s", "sec", "second", "seconds"}, kSecond},
                              {{"m", "min", "minute", "minutes"}, 60 * kSecond},
                              {{"h", "hour", "hours"}, 3600 * kSecond},
                              {{"d", "day", "days"}, 86400 * kSecond}});
}

std::optional<bool> ParseSwitch(std::string_view text) {
  if (IsOneOf(Trim(text), {"1", "true", "yes", "on"})) return true;
  if (IsOneOf(Trim(text), {"", "0", "false", "no", "off"})) return false;
  return std::nullopt;
}

}  // namespace uctrace::recorder
