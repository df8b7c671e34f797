#include "analysis/findings/last_words.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <map>

#include "analysis/findings/output_lines.h"
#include "analysis/names.h"
#include "model/text.h"

namespace uctrace::analysis {
namespace {

constexpr size_t kMostQuotes = 4;
// From a message to the end that it announces: handlers and MPI_Finalize may come between.
constexpr model::DurationNs kLongestGoodbye = 10 * kSecond;

struct Words {
  Excerpt excerpt;
  model::TimeNs time = 0;  // Of the stream's newest byte, on the job's clock.
  bool is_message = false;
};

Words WordsOf(const Situation& situation, ProcessIndex index) {
  const model::Process& process = situation.job.processes[index];
  const End& end = situation.ends.of[index];
  const bool signalled = end.kind == EndKind::kCrash || end.kind == EndKind::kKilled;
  const model::TimeNs ended = end.kind == EndKind::kAlive || end.kind == EndKind::kKilled
                                  ? situation.activities[index].since
                                  : end.time;
  Words best;
  for (const model::Output* stream : {&process.out, &process.err}) {
    const std::string_view text = stream->text;
    Words words{ExcerptOf(signalled ? text.substr(0, stream->before_signal) : text),
                situation.clocks.JobTime(index, stream->time)};
    if (words.excerpt.lines.empty()) continue;
    const bool suspect = words.excerpt.tone == Tone::kTrouble || stream == &process.err;
    words.is_message = words.excerpt.tone == Tone::kError
                           ? ended - words.time < kLongestGoodbye
                           : suspect && ended - words.time < kSecond / 4;
    // Of two streams that say nothing special, the newer is nearer to what happened.
    const auto worth = [](const Words& one) {
      return std::tuple(!one.excerpt.lines.empty(), one.is_message,
                        one.is_message ? one.excerpt.tone : Tone::kPlain, one.time);
    };
    if (worth(words) > worth(best)) best = std::move(words);
  }
  return best;
}

std::string WithoutNumbers(const std::vector<std::string>& lines) {
  std::string text;
  for (const std::string& line : lines) {
    std::ranges::copy_if(line, std::back_inserter(text), [](char c) { return c < '0' || c > '9'; });
  }
  return text;
}

}  // namespace

std::string MessageSentence(const Situation& situation, const std::vector<ProcessIndex>& culprits) {
  std::optional<std::pair<ProcessIndex, Words>> best;
  const auto consider = [&](ProcessIndex index, Tone least) {
    if (best && best->second.excerpt.tone == Tone::kError) return;
    Words words = WordsOf(situation, index);
    if (!words.is_message || words.excerpt.tone < least) return;
    if (!best || words.excerpt.tone > best->second.excerpt.tone) best = {index, std::move(words)};
  };
  for (const ProcessIndex index : culprits) consider(index, Tone::kPlain);
  // Often rank 0 speaks for all. What ranks say once the first has gone is a consequence.
  for (const ProcessIndex index : situation.roster.members()) {
    const model::Process& process = situation.job.processes[index];
    const model::TimeNs newest =
        situation.clocks.JobTime(index, std::max(process.out.time, process.err.time));
    if (!best && (!situation.ends.first || newest <= situation.ends.moment || process.fault ||
                  situation.ends.of[index].kind == situation.ends.of[*situation.ends.first].kind)) {
      consider(index, Tone::kError);
    }
  }
  if (!best) return "";
  std::string who =
      culprits == std::vector{best->first} ? "It" : GroupName(situation.job, {best->first});
  who[0] = static_cast<char>(std::toupper(who[0]));
  return fmt::format(" {} printed: \"{}\"", who, best->second.excerpt.message);
}

void AddLastWords(const Situation& situation, Finding& finding) {
  struct Group {
    std::tuple<bool, bool, ProcessIndex> order;
    Quote quote;
  };
  std::map<std::string, Group> groups;
  for (const ProcessIndex index : situation.roster.members()) {
    Words words = WordsOf(situation, index);
    const bool culprit = std::ranges::binary_search(finding.culprits, index);
    const bool error = words.excerpt.tone == Tone::kError && words.is_message;
    // One rank may find and report the trouble, and another end the job.
    const bool warned = words.is_message && situation.ends.first &&
                        words.time <= situation.ends.moment &&
                        situation.ends.moment - words.time < kSecond;
    if (words.excerpt.lines.empty() || (!culprit && !error && !warned)) continue;
    Group& group = groups[WithoutNumbers(words.excerpt.lines)];
    const std::tuple order(!culprit, !error, index);
    if (group.quote.processes.empty() || order < group.order) {
      group.order = order;
      group.quote.lines = std::move(words.excerpt.lines);
      group.quote.processes.insert(group.quote.processes.begin(), index);
    } else {
      group.quote.processes.push_back(index);
    }
  }
  std::vector<Group> sorted;
  sorted.reserve(groups.size());
  for (auto& [text, group] : groups) sorted.push_back(std::move(group));
  std::ranges::sort(sorted, {}, &Group::order);
  sorted.resize(std::min(sorted.size(), kMostQuotes));
  for (Group& group : sorted) finding.output.push_back(std::move(group.quote));
}

}  // namespace uctrace::analysis
