// Protobuf's wire format, for writing. A trace is one message that is too large to build in memory,
// and Perfetto's schema would take longer to compile than all the exports together.
#pragma once

#include <bit>
#include <cstdint>
#include <string>
#include <string_view>

namespace uctrace::exports::perfetto {

class Wire {
 public:
  std::string_view bytes() const { return bytes_; }
  void Clear() { bytes_.clear(); }

  // Of any integer type but the zigzag and fixed ones. Negative numbers are sign-extended.
  void Integer(uint32_t field, uint64_t value) {
    Varint(field << 3 | kVarint);
    Varint(value);
  }

  void Fixed64(uint32_t field, uint64_t value) {
    Varint(field << 3 | kFixed64);
    for (int shift = 0; shift < 64; shift += 8) bytes_ += static_cast<char>(value >> shift);
  }

  void Double(uint32_t field, double value) { Fixed64(field, std::bit_cast<uint64_t>(value)); }

  void Bytes(uint32_t field, std::string_view value) {
    Varint(field << 3 | kDelimited);
    Varint(value.size());
    bytes_ += value;
  }

  // `fill` writes the fields of the inner message to this.
  template <typename Fill>
  void Message(uint32_t field, const Fill& fill) {
    Bytes(field, "");
    const size_t start = bytes_.size();
    fill();
    const size_t size = bytes_.size() - start;
    if (size < 0x80) {
      bytes_[start - 1] = static_cast<char>(size);
      return;
    }
    Wire length;
    length.Varint(size);
    bytes_.replace(start - 1, 1, length.bytes_);
  }

 private:
  static constexpr uint32_t kVarint = 0;
  static constexpr uint32_t kFixed64 = 1;
  static constexpr uint32_t kDelimited = 2;

  void Varint(uint64_t value) {
    for (; value >= 0x80; value >>= 7) bytes_ += static_cast<char>(value | 0x80);
    bytes_ += static_cast<char>(value);
  }

  std::string bytes_;
};

}  // namespace uctrace::exports::perfetto
