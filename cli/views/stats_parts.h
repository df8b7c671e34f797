// What the sections of `stats` share.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "cli/print/json_writer.h"
#include "cli/print/table.h"
#include "model/process.h"

namespace uctrace::cli {

// `key` is the rank. A process without one is told by its host and pid instead.
void WriteEnd(const std::string& key, const model::Process& process, JsonWriter& json);

inline std::string UnlessZero(uint64_t count) { return count == 0 ? "" : std::to_string(count); }

// Unless `all`, only the first items. Nothing if there are none.
template <typename Item, typename MakeRow>
void PrintSection(std::string_view title, const std::vector<Item>& items,
                  std::vector<Column> columns, bool all, Output& out, const MakeRow& make_row) {
  constexpr size_t kTopRows = 16;
  if (items.empty()) return;
  const size_t shown = all ? items.size() : std::min(items.size(), kTopRows);
  Table table(std::move(columns), /*indent=*/2);
  for (size_t i = 0; i < shown; ++i) table.Add(make_row(items[i]));
  out.Print("\n{}\n", title);
  table.Print(out);
  if (shown < items.size()) out.Print("  ... and {} more; see --all\n", items.size() - shown);
}

}  // namespace uctrace::cli
