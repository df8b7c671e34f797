#include "cli/print/json_writer.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

namespace uctrace::cli {
namespace {

bool NeedsNoEscape(char c) { return c >= ' ' && c <= '~' && c != '"' && c != '\\'; }

}  // namespace

JsonWriter& JsonWriter::Key(std::string_view key) {
  Value(key);
  out_.Write(": ");
  after_key_ = true;
  return *this;
}

void JsonWriter::Value(std::string_view text) {
  if (!std::ranges::all_of(text, NeedsNoEscape)) {
    Raw(nlohmann::json(text).dump(-1, ' ', /*ensure_ascii=*/true,
                                  nlohmann::json::error_handler_t::replace));
    return;
  }
  Raw("\"");
  out_.Write(text);
  out_.Write("\"");
}

void JsonWriter::Value(double value) {
  Raw(std::isfinite(value) ? fmt::format("{}", value) : "null");
}

void JsonWriter::Open(char bracket) {
  Raw({&bracket, 1});
  levels_.push_back({.one_per_line = levels_.empty() || (levels_.size() == 1 && bracket == '[')});
}

void JsonWriter::Close(char bracket) {
  levels_.pop_back();
  out_.Write({&bracket, 1});
  if (levels_.empty()) out_.Write("\n");
}

void JsonWriter::Separate() {
  if (std::exchange(after_key_, false) || levels_.empty()) return;
  const bool first = std::exchange(levels_.back().empty, false);
  if (!levels_.back().one_per_line) {
    if (!first) out_.Write(", ");
  } else if (levels_.size() == 1) {
    if (!first) out_.Write(",\n ");
  } else {
    out_.Write(first ? "\n  " : ",\n  ");
  }
}

void JsonWriter::Raw(std::string_view text) {
  Separate();
  out_.Write(text);
}

}  // namespace uctrace::cli
