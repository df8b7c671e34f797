#include "agent/layers/application/labels.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <string_view>

#include "agent/layers/application/guard.h"
#include "agent/layers/application/shared_index.h"
#include "recorder/abi_application.h"

namespace uctrace::agent::application {
namespace {

constinit recorder::TableWriter<abi::LabelRow> label_rows(segment, abi::Table::kLabels,
                                                          recorder::InSpareRoom{});
constinit SharedIndex<kLabelCap> by_digest;
constinit std::array<std::string_view, kLabelCap + 1> texts;  // In the label_rows.

// DigestBytes would take longer than all the rest of an annotation.
uint64_t QuickDigest(std::string_view text) {
  uint64_t digest = text.size();
  uint64_t word = 0;
  for (; text.size() >= sizeof word; text.remove_prefix(sizeof word)) {
    memcpy(&word, text.data(), sizeof word);
    digest = recorder::Mix(digest, word);
  }
  for (const char c : text) word = word << 8 | static_cast<uint8_t>(c);
  return recorder::Mix(digest, word);
}

[[gnu::always_inline]] inline uint32_t Find(std::string_view text, uint64_t digest) {
  return by_digest.Find(digest, [&](uint32_t label) { return texts[label] == text; });
}

[[gnu::noinline]] uint32_t TryAddLabel(std::string_view text, uint64_t digest) {
  if (by_digest.full()) return Find(text, digest);
  const SlowPath slow;
  if (const uint32_t label = Find(text, digest); label != 0 || !slow || by_digest.full()) {
    return label;
  }
  abi::LabelRow row{};
  text.copy(row.text, text.size());
  const auto added = label_rows.TryAdd(row);
  if (added.row == nullptr) {
    by_digest.Close();
    return 0;
  }
  texts[added.id] = {added.row->text, text.size()};
  by_digest.Add(digest, added.id);
  return added.id;
}

}  // namespace

uint32_t LabelFor(const char* text, size_t length) {
  length = text == nullptr ? 0 : strnlen(text, std::min<size_t>(length, abi::kMaxLabelBytes + 1));
  if (length > abi::kMaxLabelBytes) length = CutLength(text, abi::kMaxLabelBytes);
  const std::string_view label = length == 0 ? "unnamed" : std::string_view(text, length);
  const uint64_t digest = QuickDigest(label);
  const uint32_t id = Find(label, digest);
  return id != 0 ? id : TryAddLabel(label, digest);
}

const char* TextOf(uint32_t label) { return texts[label].data(); }

size_t CutLength(const char* text, size_t most) {
  constexpr size_t kLongestCharacter = 4;
  for (size_t back = 0; back < kLongestCharacter && back <= most; ++back) {
    if ((static_cast<uint8_t>(text[most - back]) & 0xc0) != 0x80) return most - back;
  }
  return most;
}

}  // namespace uctrace::agent::application
