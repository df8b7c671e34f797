#include "model/fact_table.h"

#include <algorithm>
#include <functional>

namespace uctrace::model {
namespace {

std::string_view KeyOf(const Shared<FactTable::Entry>& entry) { return entry->first; }

}  // namespace

FactTable::FactTable(std::vector<Entry> entries) {
  const std::hash<std::string> hash;
  entries_.reserve(entries.size());
  for (auto entry = entries.rbegin(); entry != entries.rend(); ++entry) {
    const size_t both = hash(entry->first) * 31 + hash(entry->second);
    entries_.push_back(Shared<Entry>::Interned(std::move(*entry), both));
  }
  std::ranges::stable_sort(entries_, {}, KeyOf);
  entries_.erase(std::ranges::unique(entries_, {}, KeyOf).begin(), entries_.end());
}

std::ptrdiff_t FactTable::PlaceOf(std::string_view key) const {
  return std::ranges::lower_bound(entries_, key, {}, KeyOf) - entries_.begin();
}

bool FactTable::Has(std::ptrdiff_t place, std::string_view key) const {
  return place < std::ssize(entries_) && entries_[place]->first == key;
}

std::string_view FactTable::ValueOf(std::string_view key) const {
  const std::ptrdiff_t place = PlaceOf(key);
  return Has(place, key) ? entries_[place]->second : std::string_view();
}

bool FactTable::operator==(const FactTable& other) const {
  return std::ranges::equal(*this, other);
}

std::string& FactTable::operator[](std::string_view key) {
  const std::ptrdiff_t place = PlaceOf(key);
  if (!Has(place, key)) entries_.emplace(entries_.begin() + place, Entry(key, ""));
  return entries_[place].Edit().second;
}

void FactTable::erase(std::string_view key) {
  if (const std::ptrdiff_t place = PlaceOf(key); Has(place, key))
    entries_.erase(entries_.begin() + place);
}

}  // namespace uctrace::model
