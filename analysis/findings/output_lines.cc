#include "analysis/findings/output_lines.h"

#include <algorithm>
#include <cctype>

#include "model/text.h"

namespace uctrace::analysis {
namespace {

using Names = std::initializer_list<std::string_view>;

constexpr size_t kLongestLine = 240;
constexpr size_t kLinesOfMessage = 6;
constexpr size_t kPlainLines = 3;
constexpr size_t kFarthestError = 24;  // In lines from the end.

bool Mentions(std::string_view text, Names words) {
  return std::ranges::any_of(words, [&](auto word) { return text.find(word) != text.npos; });
}

// As a terminal would show it: without colours, and only what the last carriage return left.
std::string Shown(std::string_view line) {
  line = line.substr(0, line.find_last_not_of(" \t\r") + 1);
  line.remove_prefix(line.rfind('\r') + 1);
  std::string text;
  for (size_t i = 0; i < line.size(); ++i) {
    if (line.substr(i).starts_with("\x1b[")) {
      i = std::min(line.find_first_not_of("0123456789;?", i + 2), line.size());
    } else if (const char c = line[i] == '\t' ? ' ' : line[i];
               c != ' ' || (!text.empty() && text.back() != ' ')) {
      text += c;
    }
  }
  return text;
}

bool IsNoise(std::string_view line) {
  const auto tells = [](char c) { return std::isalnum(c & 0xff) != 0 || (c & 0x80) != 0; };
  const size_t after_number = line.find_first_not_of("#0123456789 ");
  const std::string_view frame =
      after_number == 0 || after_number == line.npos ? "" : line.substr(after_number);
  return std::ranges::none_of(line, tells) || frame.starts_with("x") || frame.starts_with("/") ||
         line.starts_with("at /") || line.starts_with("at ../") ||
         Mentions(line, {"acktrace:", "==== backtrace", "application called MPI_Abort",
                         "MPI_ABORT was invoked", "MPI_ERRORS_ARE_FATAL", "Local abort before",
                         "invoking MPI_ABORT", "PMIX ERROR"});
}

Tone ToneOf(std::string_view line) {
  std::string lower(line);
  std::ranges::transform(lower, lower.begin(), [](char c) { return std::tolower(c & 0xff); });
  // Solvers report their residuals as errors.
  const size_t word = lower.find("error");
  const size_t value = word == lower.npos ? word : lower.find_first_not_of(" :=", word + 5);
  const bool is_figure = value != lower.npos && lower.find('.', value) != lower.npos &&
                         lower.find_first_not_of("0123456789.e+- ", value) == lower.npos;
  if (is_figure) return Tone::kPlain;
  if (Mentions(line, {"ERROR"}) || lower.starts_with("error") ||
      Mentions(lower,
               {"error:", "error in ", "fatal", "assertion", "exception:", "panic", "what():"})) {
    return Tone::kError;
  }
  return Mentions(lower, {"cannot", "can't", "could not", "couldn't", "unable", "fail", "invalid",
                          "not found", "no such", "denied", "diverge", "abort", "giving up",
                          "missing", "must be", "usage:", "exceed", "corrupt", "stop "})
             ? Tone::kTrouble
             : Tone::kPlain;
}

// Some libraries begin every line of a long report alike, as with "[0]PETSC ERROR:".
size_t StartOfReport(const std::vector<std::string>& lines, size_t last) {
  constexpr size_t kLongestGap = 3;
  const std::string_view lead = std::string_view(lines[last]).substr(0, lines[last].find(':') + 1);
  size_t first = last;
  for (size_t i = last; !lead.empty() && i > 0 && first - i < kLongestGap;) {
    --i;
    if (!lines[i].starts_with(lead)) continue;
    if (Mentions(lines[i], {"-----"})) return first;
    first = i;
  }
  return last - first >= kLongestGap || first + 1 == last ? first : last;
}

std::string Clipped(std::string_view line) {
  return model::Printable(line.substr(0, kLongestLine)) + (line.size() > kLongestLine ? "..." : "");
}

}  // namespace

Excerpt ExcerptOf(std::string_view untrusted) {
  std::vector<std::string> lines;
  while (!untrusted.empty()) {
    const std::string_view raw = untrusted.substr(0, untrusted.find('\n'));
    untrusted.remove_prefix(std::min(raw.size() + 1, untrusted.size()));
    if (std::string line = Shown(raw); !IsNoise(line)) lines.push_back(std::move(line));
  }
  if (lines.empty()) return {};

  Excerpt excerpt;
  size_t key = lines.size() - 1;
  for (size_t back = 0; back < std::min(lines.size(), kFarthestError); ++back) {
    const Tone tone = ToneOf(lines[lines.size() - 1 - back]);
    if (tone <= excerpt.tone || (tone == Tone::kTrouble && back >= kPlainLines)) continue;
    excerpt.tone = tone;
    key = lines.size() - 1 - back;
  }
  size_t first = lines.size() - std::min(lines.size(), kPlainLines);
  if (excerpt.tone == Tone::kError) {
    first = key = StartOfReport(lines, key);
    // gfortran and libstdc++ say where or what on the line before.
    if (key > 0 && (lines[key - 1].starts_with("At line") || lines[key].starts_with("what()")))
      --first;
  }
  for (size_t i = first; i < std::min(lines.size(), first + kLinesOfMessage); ++i) {
    excerpt.lines.push_back(Clipped(lines[i]));
  }
  // A heading such as "Fatal error:" has its message on the next lines, up to the end of a
  // sentence.
  std::string message = lines[key];
  const size_t colon = message.rfind(':');
  const bool is_heading = colon != message.npos &&
                          (colon + 1 == message.size() ||
                           (message.substr(colon).starts_with(": (") && message.ends_with(')')));
  for (size_t i = key + 1; is_heading && i < lines.size() && i <= key + 2; ++i) {
    message += " " + lines[i];
    if (lines[i].ends_with('.') || lines[i].size() < 60) break;
  }
  // In a report, the kind of error is followed by its particulars.
  const std::string lead = message.substr(0, message.find(':') + 1);
  if (!is_heading && !lead.empty() && key + 2 < lines.size() && lines[key + 1].starts_with(lead) &&
      (lines[key + 2].starts_with(lead) ||
       (key + 3 < lines.size() && lines[key + 3].starts_with(lead))) &&
      !Mentions(lines[key + 1], {"http"})) {
    message += ":" + lines[key + 1].substr(lead.size());
  }
  excerpt.message = Clipped(message);
  return excerpt;
}

}  // namespace uctrace::analysis
