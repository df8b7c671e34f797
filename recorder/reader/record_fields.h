// The typed records of a trace object: from the program's declaration of their fields to text, and
// from that text to values.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "model/result.h"

namespace uctrace::recorder {

struct Field {
  enum class Type : uint8_t { kSigned, kUnsigned, kReal, kText, kPointer };

  std::string name;
  Type type = Type::kSigned;
  uint32_t size = 0;    // Of an element.
  uint32_t length = 0;  // Of an array; 0 if it is none.
  uint32_t offset = 0;
};

// Reads the members of a C struct, such as "int step; double x, y[3]; char name[8]", and lays them
// out as 64-bit Linux does. Fails unless that gives a struct of `size` bytes.
Result<std::vector<Field>> ParseFields(std::string_view untrusted, uint32_t size);

// `step=3, x=0.5, y=[1, 2, 3], name="a \"b\""`. It loses nothing of any number.
std::string FieldsText(const std::vector<Field>& fields, std::span<const std::byte> record);

struct FieldValue {
  using Element = std::variant<int64_t, uint64_t, double, std::string>;

  std::string name;
  bool is_array = false;
  std::vector<Element> elements;
};

// The inverse of FieldsText.
std::vector<FieldValue> ValuesIn(std::string_view text);

}  // namespace uctrace::recorder
