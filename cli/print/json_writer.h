// Writes one JSON document as a stream.
#pragma once

#include <charconv>
#include <concepts>
#include <cstddef>
#include <optional>
#include <string_view>
#include <vector>

#include "cli/print/output.h"

namespace uctrace::cli {

// The output is ASCII, and bytes that are not UTF-8 become U+FFFD. Each member of the document and
// each element of those members gets a line, so that grep and head are of use on it.
class JsonWriter {
 public:
  explicit JsonWriter(Output& out) : out_(out) {}

  // `body` writes the members or elements.
  template <typename Body>
  void Object(const Body& body) {
    Open('{');
    body();
    Close('}');
  }
  template <typename Body>
  void Array(const Body& body) {
    Open('[');
    body();
    Close(']');
  }
  // An array with an object for each of `rows`; `members` writes one row's members.
  template <typename Rows, typename Members>
  void Objects(const Rows& rows, const Members& members) {
    Array([&] {
      for (const auto& row : rows) Object([&] { members(row); });
    });
  }
  template <typename Range>
  void Values(const Range& values) {
    Array([&] {
      for (const auto& value : values) Value(value);
    });
  }

  JsonWriter& Key(std::string_view key);

  template <typename T>
  void Member(std::string_view key, const T& value) {
    Key(key).Value(value);
  }

  void Value(std::string_view text);
  void Value(const char* text) { Value(std::string_view(text)); }
  void Value(bool value) { Raw(value ? "true" : "false"); }
  void Value(double value);
  void Value(std::nullptr_t) { Raw("null"); }
  template <std::integral T>
  void Value(T value) {
    char digits[24];
    Raw({digits, std::to_chars(digits, digits + sizeof(digits), value).ptr});
  }
  template <typename T>
  void Value(const std::optional<T>& value) {
    value ? Value(*value) : Value(nullptr);
  }

 private:
  struct Level {
    bool one_per_line = false;
    bool empty = true;
  };

  void Open(char bracket);
  void Close(char bracket);
  void Separate();
  void Raw(std::string_view text);

  Output& out_;
  std::vector<Level> levels_;
  bool after_key_ = false;
};

}  // namespace uctrace::cli
