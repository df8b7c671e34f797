// From TOML to Settings. The only file that knows toml++.
#include <fmt/core.h>
#include <toml++/toml.h>

#include <algorithm>
#include <numeric>
#include <vector>

#include "config/keys.h"
#include "model/text.h"

namespace uctrace::config {
namespace {

constexpr size_t kMostFaults = 10;

size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t i = 0; i < b.size(); ++i) {
      const size_t replaced = diagonal + (letter != b[i] ? 1 : 0);
      diagonal = std::exchange(row[i + 1], std::min({row[i] + 1, row[i + 1] + 1, replaced}));
    }
  }
  return row.back();
}

std::string_view LastPart(std::string_view dotted) { return dotted.substr(dotted.rfind('.') + 1); }

std::optional<std::string> WrittenForm(const toml::node& node) {
  if (const auto* text = node.as_string()) return text->get();
  if (const auto* number = node.as_integer()) return std::to_string(number->get());
  if (const auto* number = node.as_floating_point()) return fmt::format("{}", number->get());
  if (const auto* truth = node.as_boolean()) return truth->get() ? "true" : "false";
  return std::nullopt;
}

class Reader {
 public:
  explicit Reader(Settings& settings) : keys_(KeysOf(settings)) {}

  void Read(const toml::table& table, const std::string& prefix) {
    for (const auto& [key, node] : table) {
      const std::string name = prefix + std::string(key.str());
      if (const Status taken = Take(name, node); !taken) {
        faults_.emplace(key.source().begin.line, taken.error().message);
      }
    }
  }

  const std::multimap<uint32_t, std::string>& faults() const { return faults_; }

 private:
  Status Take(const std::string& name, const toml::node& node) {
    if (const auto setter = keys_.find(name); setter != keys_.end()) {
      const std::optional<std::string> text = WrittenForm(node);
      const Status set = text ? setter->second(*text) : Error{"it takes a single value"};
      if (!set) return Error{name + ": " + set.error().message};
      return Ok{};
    }
    const auto inside = keys_.lower_bound(name + ".");
    const bool is_table = inside != keys_.end() && inside->first.starts_with(name + ".");
    if (const toml::table* table = node.as_table(); table && (is_table || !table->empty())) {
      Read(*table, name + ".");
      return Ok{};
    }
    if (is_table) return Error{fmt::format("{0} is a table: write [{0}] above its keys", name)};
    return Error{fmt::format("unknown key '{}'{}", name.substr(0, 100), Suggestion(name))};
  }

  // The key that was misspelt, put below the wrong table or written as its variable.
  std::string Suggestion(std::string name) const {
    name.resize(std::min<size_t>(name.size(), 100));
    std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::tolower(c); });
    if (name.starts_with("uctrace_")) name.erase(0, sizeof "uctrace_" - 1);
    const auto distance = [&](const auto& key) {
      return std::pair(EditDistance(LastPart(name), LastPart(key.first)),
                       EditDistance(name, key.first));
    };
    const auto nearest = std::ranges::min_element(keys_, {}, distance);
    if (distance(*nearest).first > std::min<size_t>(3, LastPart(name).size() / 3)) return "";
    const std::string& key = nearest->first;
    if (key.find('.') == std::string::npos) {
      const bool in_table = name.find('.') != std::string::npos;
      return fmt::format("; did you mean {}{}?", key, in_table ? ", above the first table" : "");
    }
    return fmt::format("; did you mean {} in [{}]?", LastPart(key), key.substr(0, key.rfind('.')));
  }

  std::map<std::string, Setter> keys_;
  std::multimap<uint32_t, std::string> faults_;  // By line.
};

// TOML wants quotes around 4M and /scratch, which people leave out. Adds them on that line.
bool TryQuoteValue(std::string& text, uint32_t line) {
  size_t begin = 0;
  for (uint32_t i = 1; i < line; ++i) begin = text.find('\n', begin) + 1;
  const size_t stop = std::min(text.find_first_of("#\r\n", begin), text.size());
  const size_t equals = text.find('=', begin);
  if (equals >= stop) return false;
  const size_t first = text.find_first_not_of(" \t", equals + 1);
  if (first >= stop || text.find_first_of("\"'[{\\", first) < stop) return false;
  text.insert(text.find_last_not_of(" \t", stop - 1) + 1, "\"");
  text.insert(first, "\"");
  return true;
}

Result<toml::table> ParseToml(std::string text, const std::string& name) {
  for (;;) {
    try {
      return toml::parse(text);
    } catch (const toml::parse_error& error) {
      const uint32_t line = error.source().begin.line;
      if (TryQuoteValue(text, line)) continue;
      return Error{model::Printable(fmt::format("{}:{}: {}", name, line, error.description()))};
    }
  }
}

}  // namespace

Result<Settings> Parse(std::string_view text, const std::string& name) {
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    return Error{model::Printable(name) + ":1: the file is in UTF-16; save it as UTF-8"};
  }
  const Result<toml::table> document = ParseToml(std::string(text), name);
  if (!document) return document.error();
  Settings settings{.text = std::string(text)};
  Reader reader(settings);
  reader.Read(*document, "");
  if (reader.faults().empty()) return settings;
  std::string lines;
  size_t shown = 0;
  for (const auto& [line, fault] : reader.faults()) {
    if (shown++ == kMostFaults) break;
    lines +=
        (lines.empty() ? "" : "\n") + model::Printable(fmt::format("{}:{}: {}", name, line, fault));
  }
  return Error{lines};
}

}  // namespace uctrace::config
