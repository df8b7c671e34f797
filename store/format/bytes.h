// Plain structs to and from the bytes of a section.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <type_traits>

namespace uctrace::store {

template <typename T>
void AppendBytes(std::string& out, const T& value) {
  static_assert(std::has_unique_object_representations_v<T>, "padding would reach the disk");
  out.append(reinterpret_cast<const char*>(&value), sizeof value);
}

// Reading past the end gives nothing and is remembered, so a caller checks ok() once.
class ByteReader {
 public:
  explicit ByteReader(std::string_view untrusted) : rest_(untrusted) {}

  std::string_view Take(uint64_t count, uint64_t unit = 1) {
    ok_ = ok_ && (unit == 0 || count <= rest_.size() / unit);
    const std::string_view bytes = rest_.substr(0, ok_ ? count * unit : 0);
    rest_.remove_prefix(bytes.size());
    return bytes;
  }

  // Consumes `size` bytes: zero-extends fewer than T has, and ignores the tail of more.
  template <typename T>
  T Read(uint64_t size = sizeof(T)) {
    const std::string_view bytes = Take(size);
    T value{};
    bytes.copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
  }

  bool ok() const { return ok_; }
  bool HasMore() const { return ok_ && !rest_.empty(); }

 private:
  std::string_view rest_;
  bool ok_ = true;
};

}  // namespace uctrace::store
