// The page's data, as columns of numbers. web/src/data/decode.ts reads them.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "export/report/connections.h"

namespace uctrace::exports::report {

// Each number is a zigzag varint. A zero is followed by the count of further zeros.
class Column {
 public:
  enum class Coding : uint8_t { kPlain, kDifferences };

  Column(std::string name, Coding coding) : name_(std::move(name)), coding_(coding) {}

  void Add(int64_t value);  // It is cut to what JavaScript holds exactly.
  void AddUnsigned(uint64_t value);
  void Finish();

  const std::string& name() const { return name_; }
  Coding coding() const { return coding_; }
  size_t length() const { return length_; }
  const std::string& bytes() const { return bytes_; }

 private:
  void Put(uint64_t number);

  std::string name_;  // "rows.start"
  Coding coding_;
  std::string bytes_;
  size_t length_ = 0;
  int64_t previous_ = 0;
  uint64_t zeros_ = 0;
};

// Numbers distinct values in the order of their first use.
template <typename Value>
class Numbering {
 public:
  uint32_t operator()(const Value& value) {
    const auto [entry, fresh] = ids_.try_emplace(value, values_.size());
    if (fresh) values_.push_back(value);
    return entry->second;
  }
  const std::vector<Value>& values() const { return values_; }

 private:
  std::map<Value, uint32_t> ids_;
  std::vector<Value> values_;
};

struct Tables {
  std::deque<Column> columns;
  // What the columns' ids stand for. Each begins with an empty one.
  Numbering<std::string> strings;
  Numbering<std::array<uint32_t, 3>> paths;  // The strings of transport, device and operation.
  Numbering<std::vector<uint32_t>> routes;
  Numbering<std::string> gpus;  // UUIDs.
};

Tables Tabulate(const Setting& setting, const std::vector<ProcessData>& processes,
                const Connections& connections);

}  // namespace uctrace::exports::report
