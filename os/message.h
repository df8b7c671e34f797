// Structs as the messages of helpers, in MessagePack. A helper is the same program as its parent,
// so nothing here is kept across versions. A struct needs UCTRACE_FIELDS (model/fields.h).
#pragma once

#include <msgpack/adaptor/bool.hpp>
#include <msgpack/adaptor/cpp11/tuple.hpp>
#include <msgpack/adaptor/cpp17/optional.hpp>
#include <msgpack/adaptor/int.hpp>
#include <msgpack/adaptor/string.hpp>
#include <msgpack/adaptor/vector.hpp>
#include <msgpack/object.hpp>
#include <msgpack/pack.hpp>
#include <msgpack/sbuffer.hpp>
#include <msgpack/unpack.hpp>
#include <optional>
#include <string>
#include <string_view>

namespace uctrace::os {

template <typename T>
concept HasFields = requires(T& value) {
  FieldsOf(value);
};

template <typename T>
std::string Pack(const T& value) {
  msgpack::sbuffer buffer;
  msgpack::pack(buffer, value);
  return {buffer.data(), buffer.size()};
}

// An enumerator may have any value.
template <typename T>
std::optional<T> Unpack(std::string_view untrusted) {
  constexpr size_t kDeepest = 16;
  const size_t size = untrusted.size();
  try {
    T value;
    // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): `size` is its size.
    msgpack::unpack(untrusted.data(), size, nullptr, nullptr, {size, 0, size, 0, 0, kDeepest})
        ->convert(value);
    return value;
  } catch (const std::exception&) {
    return std::nullopt;
  }
}

}  // namespace uctrace::os

template <typename T>
requires uctrace::os::HasFields<T> || std::is_enum_v<T>
struct msgpack::adaptor::pack<T> {
  template <typename Stream>
  packer<Stream>& operator()(packer<Stream>& out, const T& value) const {
    if constexpr (std::is_enum_v<T>) {
      return out.pack(static_cast<uint32_t>(value));
    } else {
      return out.pack(FieldsOf(const_cast<T&>(value)));
    }
  }
};

template <typename T>
requires uctrace::os::HasFields<T> || std::is_enum_v<T>
struct msgpack::adaptor::convert<T> {
  const msgpack::object& operator()(const msgpack::object& in, T& value) const {
    if constexpr (std::is_enum_v<T>) {
      value = static_cast<T>(in.as<uint32_t>());
    } else {
      auto fields = FieldsOf(value);
      in.convert(fields);
    }
    return in;  // NOLINT(bugprone-return-const-ref-from-parameter): msgpack asks for it.
  }
};
