#include "analysis/state/unreceived_tags.h"

#include <algorithm>

namespace uctrace::analysis {
namespace {

using model::Channel;
using model::TagSums;
using TagCounts = std::vector<std::pair<int32_t, uint64_t>>;

constexpr uint64_t kLongestRun = 1 << 20;

// Some messages, as far as sums tell of them.
struct Sketch {
  uint64_t count = 0;
  TagSums sums;

  void Add(int32_t tag, uint64_t messages) {
    count += messages;
    sums += {messages * static_cast<uint32_t>(tag), messages * DigestTag(tag)};
  }
};

std::optional<Sketch> SketchOf(const ChannelEnd& end, uint64_t Channel::*count,
                               TagSums model::RetiredTags::*retired) {
  Sketch sketch;
  for (const Channel& row : end.rows) {
    if (row.tag != kMergedTags) {
      sketch.Add(row.tag, row.*count);
      continue;
    }
    const auto& all = end.process.retired_tags;
    const auto key = [](const model::RetiredTags& one) { return std::pair(one.comm, one.peer); };
    const auto found = std::ranges::lower_bound(all, std::pair(end.comm, end.peer), {}, key);
    if (found == all.end() || key(*found) != std::pair(end.comm, end.peer)) return std::nullopt;
    sketch.count += row.*count;
    sketch.sums += (*found).*retired;
  }
  return sketch;
}

// Adds the messages to `guess` if they all have one tag.
bool TryAsOneTag(const Sketch& rest, TagCounts& guess) {
  if (rest.count == 0) return rest.sums == TagSums{};
  if (rest.sums.tags / rest.count > INT32_MAX) return false;
  const auto tag = static_cast<int32_t>(rest.sums.tags / rest.count);
  Sketch same;
  same.Add(tag, rest.count);
  if (same.sums == rest.sums) guess.emplace_back(tag, rest.count);
  return same.sums == rest.sums;
}

bool TryAsRun(const Sketch& rest, TagCounts& guess) {
  if (rest.count == 0 || rest.count > kLongestRun) return false;
  const uint64_t first = (rest.sums.tags - rest.count * (rest.count - 1) / 2) / rest.count;
  if (first > INT32_MAX - rest.count) return false;
  Sketch run;
  for (uint64_t i = 0; i < rest.count; ++i) run.Add(static_cast<int32_t>(first + i), 1);
  if (run.sums != rest.sums) return false;
  for (uint64_t i = 0; i < rest.count; ++i) guess.emplace_back(first + i, 1);
  return true;
}

// Tries ever more of the first candidates, each time with one tag besides. With all of them, or
// none, a run besides will do as well.
std::optional<TagCounts> Explain(Sketch rest, const TagCounts& candidates) {
  TagCounts guess;
  if (TryAsOneTag(rest, guess) || TryAsRun(rest, guess)) return guess;
  for (const auto& [tag, messages] : candidates) {
    if (messages > rest.count) return std::nullopt;
    rest.Add(tag, -messages);
    guess.emplace_back(tag, messages);
    if (TryAsOneTag(rest, guess)) return guess;
  }
  return TryAsRun(rest, guess) ? std::optional(guess) : std::nullopt;
}

// Newest first.
TagCounts RecentExcess(const ChannelEnd& sent, const ChannelEnd& received) {
  std::vector<Channel> rows(sent.rows.begin(), sent.rows.end());
  std::ranges::stable_sort(rows, std::greater(), &Channel::last_send_call);
  TagCounts excess;
  for (const Channel& row : rows) {
    const auto other = std::ranges::lower_bound(received.rows, row.tag, {}, &Channel::tag);
    const uint64_t taken =
        other != received.rows.end() && other->tag == row.tag ? other->received : 0;
    if (row.tag >= 0 && row.sends > taken) excess.emplace_back(row.tag, row.sends - taken);
  }
  return excess;
}

TagCounts PendingSends(const ChannelEnd& sent) {
  const model::Process& process = sent.process;
  TagCounts pending;
  const auto add = [&](const auto& send, SendProgress progress) {
    const OpKind kind = process.op(send.op).kind;
    if (send.comm == sent.comm && send.peer == sent.peer && kind == OpKind::kSend &&
        progress != SendProgress::kDone) {
      pending.emplace_back(send.tag, 1);
    }
  };
  for (const model::Thread& thread : process.threads) {
    if (thread.inside && thread.call) add(*thread.call, thread.send_progress);
  }
  for (const model::Request& request : process.requests) {
    if (request.active) add(request, request.send_progress);
  }
  return pending;
}

}  // namespace

std::optional<std::map<int32_t, uint64_t>> UnreceivedTags(const ChannelEnd& sent,
                                                          const ChannelEnd& received) {
  std::optional<Sketch> rest = SketchOf(sent, &Channel::sends, &model::RetiredTags::sent);
  const std::optional<Sketch> taken =
      SketchOf(received, &Channel::received, &model::RetiredTags::received);
  if (!rest || !taken || rest->count < taken->count) return std::nullopt;
  rest->count -= taken->count;
  rest->sums -= taken->sums;
  std::optional<TagCounts> found = Explain(*rest, {});
  if (!found) found = Explain(*rest, RecentExcess(sent, received));
  if (!found) found = Explain(*rest, PendingSends(sent));
  if (!found) return std::nullopt;
  std::map<int32_t, uint64_t> counts;
  for (const auto& [tag, messages] : *found) counts[tag] += messages;
  return counts;
}

}  // namespace uctrace::analysis
