// A call is written after what it caused, often with the same time, but is read before it.
#include <algorithm>
#include <span>
#include <tuple>
#include <utility>

#include "recorder/reader/decoder.h"

namespace uctrace::recorder {
namespace {

using model::Event;

enum class Role : uint8_t { kMpiCall, kUcpOperation, kEffect };

Role RoleOf(const Event& event) {
  if (event.Has(kFlagCompletion)) return Role::kEffect;
  if (event.layer == Layer::kMpi) return event.Has(kFlagPart) ? Role::kEffect : Role::kMpiCall;
  return event.layer == Layer::kUcp ? Role::kUcpOperation : Role::kEffect;
}

struct Key {
  model::TimeNs time;
  uint32_t index;  // In the order of writing.
  uint32_t place;  // The index that it moves up to.
  Role role;
};

// Moves each event of `role` up to the first of its family.
template <typename FamilyOf>
void MoveUp(std::span<Key> keys, Role role, FamilyOf family_of) {
  std::ranges::sort(keys, {}, [&](const Key& key) { return std::pair(family_of(key), key.index); });
  const Key* first = keys.data();
  for (Key& key : keys) {
    if (family_of(key) != family_of(*first)) first = &key;
    if (key.role == role) key.place = first->index;
  }
}

// The common case: one operation of each layer, the innermost first.
bool IsOneChain(std::span<const Key> keys, const std::vector<Event>& events) {
  for (size_t i = 1; i < keys.size(); ++i) {
    const Event& inner = events[keys[i - 1].index];
    const Event& outer = events[keys[i].index];
    if (keys[i].role >= keys[i - 1].role || inner.thread != outer.thread ||
        inner.site != outer.site || inner.call != outer.call ||
        (keys[i].role == Role::kUcpOperation && inner.ucp != outer.ucp)) {
      return false;
    }
  }
  return true;
}

// Stable. A thread's records are nearly in order already.
void SortByTime(std::vector<Key>& keys) {
  size_t moves_left = 8 * keys.size();
  for (size_t next = 1; next < keys.size() && moves_left > 0; ++next) {
    const Key key = keys[next];
    size_t place = next;
    for (; place > 0 && keys[place - 1].time > key.time; --place) keys[place] = keys[place - 1];
    keys[place] = key;
    moves_left -= std::min(moves_left, next - place);
  }
  if (moves_left == 0) std::ranges::stable_sort(keys, {}, &Key::time);
}

void OrderSimultaneous(std::span<Key> keys, const std::vector<Event>& events) {
  if (IsOneChain(keys, events)) return std::reverse(keys.begin(), keys.end());
  const auto call = [&](const Key& key) {
    const Event& event = events[key.index];
    return std::tuple(event.thread, event.site, event.call);
  };
  MoveUp(keys, Role::kMpiCall, call);
  MoveUp(keys, Role::kUcpOperation,
         [&](const Key& key) { return std::pair(call(key), events[key.index].ucp); });
  std::ranges::sort(keys, {},
                    [](const Key& key) { return std::tuple(key.place, key.role, key.index); });
}

}  // namespace

void SortEvents(std::vector<Event>& events) {
  std::vector<Key> keys;
  keys.reserve(events.size());
  for (uint32_t index = 0; index < events.size(); ++index) {
    keys.push_back({events[index].time, index, index, RoleOf(events[index])});
  }
  SortByTime(keys);
  for (auto first = keys.begin(); first != keys.end();) {
    const auto last =
        std::find_if(first, keys.end(), [&](const Key& key) { return key.time != first->time; });
    if (last - first > 1) OrderSimultaneous({first, last}, events);
    first = last;
  }
  // In place, cycle by cycle: a second copy of the events would double the peak of memory.
  for (uint32_t start = 0; start < keys.size(); ++start) {
    if (keys[start].index == start) continue;
    const Event displaced = events[start];
    for (uint32_t to = start; keys[to].index != to;) {
      const uint32_t from = std::exchange(keys[to].index, to);
      events[to] = from == start ? displaced : events[from];
      to = from;
    }
  }
}

}  // namespace uctrace::recorder
