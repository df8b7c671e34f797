// A process's facts, by the keys of model/facts.h. It reads like a map.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "model/shared.h"

namespace uctrace::model {

class FactTable {
 public:
  using Entry = std::pair<std::string, std::string>;

  class Iterator {
   public:
    // NOLINTBEGIN(readability-identifier-naming)
    using value_type = Entry;
    using difference_type = std::ptrdiff_t;
    // NOLINTEND(readability-identifier-naming)

    explicit Iterator(const Shared<Entry>* at) : at_(at) {}
    Iterator() = default;

    const Entry& operator*() const { return **at_; }
    Iterator& operator++() { return *this = Iterator(at_ + 1); }
    Iterator operator++(int) { return Iterator(at_++); }
    bool operator==(const Iterator&) const = default;

   private:
    const Shared<Entry>* at_ = nullptr;
  };

  FactTable() = default;
  // A later entry replaces an earlier one with its key. Each is shared with other processes.
  explicit FactTable(std::vector<Entry> entries);

  // In the order of the keys.
  Iterator begin() const { return Iterator(entries_.data()); }
  Iterator end() const { return Iterator(entries_.data() + entries_.size()); }

  std::string_view ValueOf(std::string_view key) const;  // Empty if there is none.
  bool contains(std::string_view key) const { return Has(PlaceOf(key), key); }
  bool operator==(const FactTable& other) const;

  std::string& operator[](std::string_view key);
  void erase(std::string_view key);

 private:
  std::ptrdiff_t PlaceOf(std::string_view key) const;
  bool Has(std::ptrdiff_t place, std::string_view key) const;

  std::vector<Shared<Entry>> entries_;
};

}  // namespace uctrace::model
