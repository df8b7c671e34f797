// Finds the range that holds an address.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

namespace uctrace::symbols {

// Ranges may nest and overlap: the one that starts last wins, and then the one added last.
template <typename T>
class AddressIndex {
 public:
  void Add(uint64_t start, uint64_t end, T value) {
    ranges_.push_back({start, end, end, std::move(value)});
    sorted_ = false;
  }

  T* Find(uint64_t address) {
    if (!sorted_) Sort();
    auto range = std::upper_bound(ranges_.begin(), ranges_.end(), address,
                                  [](uint64_t a, const Range& r) { return a < r.start; });
    while (range != ranges_.begin()) {
      --range;
      if (range->reach <= address) break;
      if (range->end > address) return &range->value;
    }
    return nullptr;
  }

 private:
  struct Range {
    uint64_t start;
    uint64_t end;
    uint64_t reach;  // The highest end up to here, which bounds the search backwards.
    T value;
  };

  void Sort() {
    std::stable_sort(ranges_.begin(), ranges_.end(),
                     [](const Range& a, const Range& b) { return a.start < b.start; });
    uint64_t reach = 0;
    for (Range& range : ranges_) range.reach = reach = std::max(reach, range.end);
    sorted_ = true;
  }

  std::vector<Range> ranges_;
  bool sorted_ = true;
};

}  // namespace uctrace::symbols
