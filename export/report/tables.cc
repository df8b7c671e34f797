#include "export/report/tables.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <unordered_map>

#include "model/text.h"

namespace uctrace::exports::report {

void Column::Put(uint64_t number) {
  for (; number >= 0x80; number >>= 7) bytes_.push_back(static_cast<char>(number | 0x80));
  bytes_.push_back(static_cast<char>(number));
}

void Column::Add(int64_t value) {
  ++length_;
  value = std::clamp(value, -kLargest, kLargest);
  if (coding_ == Coding::kDifferences) value -= std::exchange(previous_, value);
  if (value == 0) {
    ++zeros_;
    return;
  }
  Finish();
  Put(value < 0 ? static_cast<uint64_t>(-value) * 2 - 1 : static_cast<uint64_t>(value) * 2);
}

void Column::AddUnsigned(uint64_t value) {
  Add(static_cast<int64_t>(std::min<uint64_t>(value, kLargest)));
}

void Column::Finish() {
  if (zeros_ == 0) return;
  Put(0);
  Put(std::exchange(zeros_, 0) - 1);
}

namespace {

using enum Column::Coding;

// Adds rows to a table. Each row names the same columns in the same order.
class TableWriter {
 public:
  TableWriter(Tables& tables, std::string name) : tables_(tables), name_(std::move(name)) {}

  TableWriter& Begin() {
    next_ = 0;
    return *this;
  }

  template <typename Value>
  TableWriter& Put(const char* column, Value value, Column::Coding coding = kPlain) {
    if (next_ == columns_.size()) {
      columns_.push_back(&tables_.columns.emplace_back(name_ + "." + column, coding));
    }
    if constexpr (std::is_same_v<Value, uint64_t>) {
      columns_[next_++]->AddUnsigned(value);
    } else {
      columns_[next_++]->Add(static_cast<int64_t>(value));
    }
    return *this;
  }

 private:
  Tables& tables_;
  std::string name_;
  std::vector<Column*> columns_;
  size_t next_ = 0;
};

// Turns one process's ids into the page's.
class Translator {
 public:
  Translator(Tables& tables, const model::Process& process, const ProcessData& data)
      : tables_(tables), process_(process), data_(data) {
    for (const std::vector<analysis::Path>& paths : data.series.routes()) {
      std::vector<uint32_t> ids;
      ids.reserve(paths.size());
      for (const auto& [interface, op] : paths) {
        ids.push_back(tables.paths(
            {String(interface->transport), String(interface->device), String(op->name)}));
      }
      std::ranges::sort(ids);
      routes_.push_back(tables.routes(ids));
    }
  }

  void WriteSeries(analysis::ProcessIndex index, TableWriter& table) {
    for (uint32_t id = 0; id < data_.series.size(); ++id) {
      const Series& series = data_.series[id];
      const SeriesSums& sums = data_.series.sums(id);
      const bool labelled = series.kind == Kind::kRegion || series.kind >= Kind::kPoint;
      table.Begin()
          .Put("actor", index, kDifferences)
          .Put("thread", series.thread, kDifferences)
          .Put("kind", series.kind, kDifferences)
          .Put("category", series.category)
          .Put("flags", series.flags, kDifferences)
          .Put("name", labelled ? String(process_.labels[series.key]) : OpName(series.op))
          .Put("layer",
               series.kind == Kind::kOther ? String(process_.op(series.op).other_layer) : 0)
          .Put("call", OpName(series.call))
          .Put("site", Site(series.site))
          .Put("function", Function(series.site))
          .Put("handler", !labelled && series.key >= 0 ? Handler(series.key) : 0)
          .Put("peer", series.peer, kDifferences)
          .Put("route", routes_[series.route], kDifferences)
          .Put("farDevice", series.far_interface ? String(series.far_interface->device) : 0)
          .Put("protocol", series.protocol)
          .Put("sizeClass", series.size_class)
          .Put("memory", series.place.memory)
          .Put("gpu", Gpu(series.place))
          .Put("farMemory", series.far.memory)
          .Put("farGpu", Gpu(series.far))
          .Put("gpuRoute", series.gpu_route)
          .Put("count", sums.count)
          .Put("bytes", sums.bytes)
          .Put("time", sums.time)
          .Put("smallest", sums.smallest == kUnknownBytes ? 0 : sums.smallest)
          .Put("largest", sums.largest)
          .Put("staged", sums.staged);
    }
  }

  // `series` counts from the process's first, which repeats better than a number in the job.
  void WriteRows(TableWriter& table) {
    for (const Row& row : data_.rows) {
      const Kind kind = data_.series[row.series].kind;
      const bool has_text = kind >= Kind::kPoint && (row.flags & kSummary) == 0;
      table.Begin()
          .Put("series", row.series)
          .Put("flags", row.flags)
          .Put("start", row.start, kDifferences)
          .Put("span", row.span)
          .Put("time", (row.flags & kSummary) != 0 || row.time != row.span ? row.time + 1 : 0)
          .Put("count", row.count)
          .Put("bytes", row.bytes)
          .Put("number", has_text ? uint64_t{Text(kind, row.number)} : row.number)
          .Put("peer", int64_t{row.peer} - kNoPeer)
          .Put("tag", int64_t{row.tag} - kNoTag)
          .Put("comm", Comm(row.comm));
    }
  }

 private:
  using Cache = std::unordered_map<uint32_t, uint32_t>;

  uint32_t String(std::string_view text) { return tables_.strings(model::Printable(text)); }

  template <typename MakeText>
  uint32_t Cached(Cache& cache, uint32_t id, const MakeText& make_text) {
    const auto [entry, fresh] = cache.try_emplace(id);
    if (fresh) entry->second = String(make_text());
    return entry->second;
  }

  uint32_t OpName(model::OpId op) {
    return op == 0 ? 0 : Cached(ops_, op, [&] { return process_.op(op).name; });
  }
  uint32_t Site(model::SiteId site) {
    return site == 0 ? 0 : Cached(sites_, site, [&] { return model::SiteText(process_, site); });
  }
  uint32_t Function(model::SiteId site) {
    const auto& locations = process_.sites[site].frame.locations;
    return locations.empty() ? 0 : Cached(functions_, site, [&] { return locations[0].function; });
  }
  uint32_t Comm(uint32_t comm) {
    if (comm == kNoComm) return 0;
    return Cached(comms_, comm, [&] { return model::CommName(process_, comm); });
  }
  uint32_t Handler(uint32_t id) {
    return Cached(handlers_, id, [&] {
      const std::string name = model::HandlerName(process_, id);
      return name.empty() ? fmt::format("id {}", id) : name;
    });
  }
  uint32_t Gpu(const analysis::MemoryLocation& place) {
    return place.gpu == nullptr ? 0 : tables_.gpus(place.gpu->uuid);
  }
  uint32_t Text(Kind kind, uint64_t number) {
    return String(kind == Kind::kPoint ? fmt::format("{}", std::bit_cast<double>(number))
                                       : data_.texts[number]);
  }

  Tables& tables_;
  const model::Process& process_;
  const ProcessData& data_;
  std::vector<uint32_t> routes_;
  Cache ops_, sites_, functions_, comms_, handlers_;
};

void WritePairs(const std::vector<RowPair>& pairs, TableWriter table) {
  for (const auto& [from, to] : pairs) {
    table.Begin().Put("from", from, kDifferences).Put("to", to, kDifferences);
  }
}

}  // namespace

Tables Tabulate(const Setting& setting, const std::vector<ProcessData>& processes,
                const Connections& connections) {
  Tables tables;
  tables.strings("");
  tables.paths({});
  tables.routes({});
  tables.gpus("");
  TableWriter series(tables, "series");
  TableWriter rows(tables, "rows");
  for (size_t index = 0; index < processes.size(); ++index) {
    Translator translator(tables, setting.job.processes[index], processes[index]);
    translator.WriteSeries(index, series);
    translator.WriteRows(rows);
  }
  WritePairs(connections.messages, {tables, "messages"});
  WritePairs(connections.waits, {tables, "waits"});
  for (Column& column : tables.columns) column.Finish();
  return tables;
}

}  // namespace uctrace::exports::report
