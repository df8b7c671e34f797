#include "recorder/reader/record_fields.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>
#include <optional>

#include "model/annotations.h"
#include "model/text.h"
#include "recorder/abi_application.h"

namespace uctrace::recorder {
namespace {

using Type = Field::Type;

struct NamedType {
  std::string_view name;
  Type type;
  uint32_t size;
};

// Those that "signed" or "unsigned" may precede come first.
constexpr std::array<NamedType, 23> kTypes = {{
    {"char", Type::kText, 1},        {"short", Type::kSigned, 2},
    {"short int", Type::kSigned, 2}, {"int", Type::kSigned, 4},
    {"long", Type::kSigned, 8},      {"long int", Type::kSigned, 8},
    {"long long", Type::kSigned, 8}, {"long long int", Type::kSigned, 8},
    {"float", Type::kReal, 4},       {"double", Type::kReal, 8},
    {"bool", Type::kUnsigned, 1},    {"_Bool", Type::kUnsigned, 1},
    {"int8_t", Type::kSigned, 1},    {"uint8_t", Type::kUnsigned, 1},
    {"int16_t", Type::kSigned, 2},   {"uint16_t", Type::kUnsigned, 2},
    {"int32_t", Type::kSigned, 4},   {"uint32_t", Type::kUnsigned, 4},
    {"int64_t", Type::kSigned, 8},   {"uint64_t", Type::kUnsigned, 8},
    {"size_t", Type::kUnsigned, 8},  {"ssize_t", Type::kSigned, 8},
    {"ptrdiff_t", Type::kSigned, 8},
}};
constexpr size_t kModifiableTypes = 8;

using Tokens = std::span<const std::string_view>;

bool IsWordCharacter(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_';
}

// Words, and each other character that is no space.
std::vector<std::string_view> Tokenize(std::string_view text) {
  std::vector<std::string_view> tokens;
  while (!text.empty()) {
    const size_t word = std::ranges::find_if_not(text, IsWordCharacter) - text.begin();
    const std::string_view token = text.substr(0, std::max<size_t>(word, 1));
    text.remove_prefix(token.size());
    if (std::isspace(static_cast<unsigned char>(token[0])) == 0 && token != "const") {
      tokens.push_back(token);
    }
  }
  return tokens;
}

std::string Joined(Tokens tokens) {
  std::string text;
  for (const std::string_view token : tokens) text.append(text.empty() ? "" : " ").append(token);
  return text;
}

Error Unreadable(Tokens tokens, std::string_view why) {
  return {"'" + model::Printable(Joined(tokens)) + "' " + std::string(why)};
}

std::optional<NamedType> FindType(Tokens words) {
  const bool modified = words[0] == "signed" || words[0] == "unsigned";
  const std::string name = !modified          ? Joined(words)
                           : words.size() > 1 ? Joined(words.subspan(1))
                                              : "int";
  const std::span candidates(kTypes.data(), modified ? kModifiableTypes : kTypes.size());
  const auto found = std::ranges::find(candidates, name, &NamedType::name);
  if (found == candidates.end()) return std::nullopt;
  if (!modified) return *found;
  return NamedType{found->name, words[0] == "signed" ? Type::kSigned : Type::kUnsigned,
                   found->size};
}

template <typename T>
std::optional<T> ParseAll(std::string_view text) {
  T value{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc() && end == text.end() ? std::optional(value) : std::nullopt;
}

// "double x[3]", or "y" with the `type` of the member before it.
Result<Field> ParseMember(const Tokens member, Tokens& type) {
  Field field;
  Tokens rest = member;
  if (rest.size() > 3 && rest.back() == "]" && rest[rest.size() - 3] == "[") {
    field.length = ParseAll<uint32_t>(rest[rest.size() - 2]).value_or(0);
    if (field.length == 0 || field.length > abi::kMaxPayloadBytes) {
      return Unreadable(member, "has no length from 1 to 1024");
    }
    rest = rest.first(rest.size() - 3);
  }
  field.name = rest.back();
  rest = rest.first(rest.size() - 1);
  const bool pointer = !rest.empty() && rest.back() == "*";
  while (!rest.empty() && rest.back() == "*") rest = rest.first(rest.size() - 1);
  if (!rest.empty()) type = rest;
  if (type.empty() || !IsWordCharacter(field.name[0])) {
    return Unreadable(member, "is not a type and a name");
  }
  const auto found = pointer ? NamedType{"", Type::kPointer, 8} : FindType(type);
  if (!found) return Unreadable(type, "is no type that uctrace knows");
  field.type = found->type;
  field.size = found->size;
  return field;
}

uint32_t RoundUp(uint32_t value, uint32_t unit) { return (value + unit - 1) / unit * unit; }

template <typename T>
T Read(const std::byte* bytes, size_t size = sizeof(T)) {
  T value{};
  std::memcpy(&value, bytes, size);
  return value;
}

std::string ElementText(const Field& field, const std::byte* bytes) {
  const auto bits = Read<uint64_t>(bytes, field.size);
  const uint32_t unused = 64 - 8 * field.size;
  if (field.type == Type::kSigned)
    return std::to_string(static_cast<int64_t>(bits << unused) >> unused);
  if (field.type == Type::kUnsigned) return std::to_string(bits);
  if (field.type == Type::kPointer) return model::HexText(bits);
  if (field.size == sizeof(double)) return model::NumberText(Read<double>(bytes));
  char text[32];
  return {text, std::to_chars(text, text + sizeof text, Read<float>(bytes)).ptr};
}

// C ends it with a NUL, and Fortran fills it with blanks.
std::string Quoted(const std::byte* bytes, size_t size) {
  const auto* first = reinterpret_cast<const char*>(bytes);
  std::string_view text(first, strnlen(first, size));
  if (text.size() == size && size > 1) text = text.substr(0, text.find_last_not_of(' ') + 1);
  std::string quoted = "\"";
  for (const char c : text) quoted.append(c == '"' || c == '\\' ? "\\" : "").push_back(c);
  return quoted + '"';
}

bool Skip(std::string_view& text, std::string_view prefix) {
  const bool found = text.starts_with(prefix);
  if (found) text.remove_prefix(prefix.size());
  return found;
}

FieldValue::Element TakeElement(std::string_view& text) {
  if (Skip(text, "\"")) {
    std::string string;
    for (; !Skip(text, "\"") && text.size() > 1; text.remove_prefix(1)) {
      Skip(text, "\\");
      string += text[0];
    }
    return string;
  }
  const std::string_view word = text.substr(0, text.find_first_of(",]"));
  text.remove_prefix(word.size());
  if (const auto number = ParseAll<int64_t>(word)) return *number;
  if (const auto number = ParseAll<uint64_t>(word)) return *number;
  if (const auto number = ParseAll<double>(word)) return *number;
  return std::string(word);
}

}  // namespace

Result<std::vector<Field>> ParseFields(std::string_view untrusted, uint32_t size) {
  const std::vector<std::string_view> tokens = Tokenize(untrusted);
  std::vector<Field> fields;
  Tokens type;
  uint32_t end = 0;
  uint32_t alignment = 1;
  for (auto first = tokens.begin(); first != tokens.end();) {
    const auto last =
        std::find_if(first, tokens.end(), [](auto t) { return t == ";" || t == ","; });
    if (last != first) {
      Result<Field> field = ParseMember({first, last}, type);
      if (!field) return field.error();
      if (std::ranges::count(fields, field->name, &Field::name) != 0) {
        return Error{"two are called " + field->name};
      }
      field->offset = RoundUp(end, field->size);
      end = field->offset + field->size * std::max(field->length, 1U);
      alignment = std::max(alignment, field->size);
      fields.push_back(std::move(*field));
    }
    if (last == tokens.end()) break;
    if (*last == ";") type = {};
    first = last + 1;
  }
  if (fields.empty()) return Error{"there are none"};
  if (RoundUp(end, alignment) == size) return fields;
  return Error{"they take " + model::CountText(RoundUp(end, alignment), "byte") +
               ", but a record has " + std::to_string(size)};
}

std::string FieldsText(const std::vector<Field>& fields, std::span<const std::byte> record) {
  std::string text;
  for (const Field& field : fields) {
    const size_t count = std::max(field.length, 1U);
    if (field.offset + count * field.size > record.size()) break;
    const std::byte* bytes = &record[field.offset];
    text.append(text.empty() ? "" : ", ").append(field.name).append("=");
    if (field.type == Type::kText) {
      text += Quoted(bytes, count);
      continue;
    }
    if (field.length != 0) text += '[';
    for (size_t i = 0; i < count; ++i) {
      text.append(i == 0 ? "" : ", ").append(ElementText(field, bytes + i * field.size));
    }
    if (field.length != 0) text += ']';
  }
  return text;
}

std::vector<FieldValue> ValuesIn(std::string_view text) {
  std::vector<FieldValue> values;
  for (size_t equals = 0; (equals = text.find('=')) != std::string_view::npos; Skip(text, ", ")) {
    FieldValue& value = values.emplace_back();
    value.name = text.substr(0, equals);
    text.remove_prefix(equals + 1);
    value.is_array = Skip(text, "[");
    do {
      value.elements.push_back(TakeElement(text));
    } while (value.is_array && !Skip(text, "]") && Skip(text, ", "));
  }
  return values;
}

}  // namespace uctrace::recorder
