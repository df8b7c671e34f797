#include "cli/print/table.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "model/text.h"

namespace uctrace::cli {
namespace {

constexpr size_t kGap = 2;

size_t CodePoints(std::string_view text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xc0) != 0x80; });
}

}  // namespace

Table::Table(std::vector<Column> columns, size_t indent)
    : columns_(std::move(columns)), indent_(indent), widths_(columns_.size()) {}

void Table::Add(Row row) {
  row.resize(columns_.size());
  for (size_t i = 0; i < row.size(); ++i) {
    if (row[i].empty()) continue;
    row[i] = model::Printable(row[i]);
    widths_[i] = std::max({widths_[i], CodePoints(row[i]), columns_[i].title.size()});
  }
  rows_.push_back(std::move(row));
}

void Table::Print(Output& out) {
  for (const std::string& line : TakeLines()) out.Write(line + '\n');
}

std::vector<std::string> Table::TakeLines() {
  std::vector<std::string> lines;
  if (rows_.empty()) return lines;
  const bool titled = std::ranges::any_of(columns_, [](auto& c) { return !c.title.empty(); });
  if (titled && heading_widths_ != widths_) {
    Row titles;
    for (const Column& column : columns_) titles.push_back(column.title);
    lines.push_back(LineOf(titles));
    heading_widths_ = widths_;
  }
  for (const Row& row : rows_) lines.push_back(LineOf(row));
  rows_.clear();
  return lines;
}

std::string Table::LineOf(const Row& row) const {
  std::string line(indent_, ' ');
  for (size_t i = 0; i < row.size(); ++i) {
    if (widths_[i] == 0) continue;
    const size_t padding = widths_[i] - CodePoints(row[i]);
    const size_t before = columns_[i].align == kRight ? padding : 0;
    line.append(before, ' ').append(row[i]).append(padding - before + kGap, ' ');
  }
  line.erase(line.find_last_not_of(' ') + 1);
  return line;
}

}  // namespace uctrace::cli
