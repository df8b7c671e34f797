// Aligned columns for people.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "cli/print/output.h"

namespace uctrace::cli {

enum class Align : uint8_t { kLeft, kRight };
inline constexpr Align kRight = Align::kRight;

struct Column {
  std::string title;
  Align align = Align::kLeft;
};

// Escapes every cell. Leaves out a column whose cells are all empty, and a heading with no titles.
class Table {
 public:
  using Row = std::vector<std::string>;

  explicit Table(std::vector<Column> columns, size_t indent = 0);

  void Add(Row row);
  bool empty() const { return rows_.empty(); }

  // Prints the rows added since the last call, so a long listing can go out in batches. Columns
  // only ever widen, and the heading is repeated when one has.
  void Print(Output& out);
  std::vector<std::string> TakeLines();  // What Print would print.

 private:
  std::string LineOf(const Row& row) const;

  std::vector<Column> columns_;
  size_t indent_;
  std::vector<size_t> widths_;          // 0 for a column that has had no text.
  std::vector<size_t> heading_widths_;  // As they were when the heading was last printed.
  std::vector<Row> rows_;
};

}  // namespace uctrace::cli
