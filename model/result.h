// A value, or the reason why there is none. Errors carry their context and are printed at the edge.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <variant>

namespace uctrace {

// What a caller may act on. The message is only for people.
enum class ErrorCode : uint8_t {
  kOther,
  kTimeout,
  kCancelled,
  kGone,      // Nothing listens, or the other end has closed.
  kNotFound,  // The other end does not know what it was asked about.
  kRefused,   // By a limit.
  kBusy,      // Another attempt may succeed soon.
  kInvalid,   // The request makes no sense.
  kNoMemory,
  kNoSpace,  // On a disk, or in a quota.
};

struct Error {
  std::string message;
  ErrorCode code = ErrorCode::kOther;
};

// "context: cause"
inline Error Within(std::string_view context, const Error& cause) {
  return {std::string(context) + ": " + cause.message, cause.code};
}

template <typename T>
class [[nodiscard]] Result {
 public:
  Result(T value) : state_(std::move(value)) {}      // NOLINT(google-explicit-constructor)
  Result(Error error) : state_(std::move(error)) {}  // NOLINT(google-explicit-constructor)

  explicit operator bool() const { return state_.index() == 0; }
  T& operator*() { return std::get<0>(state_); }
  const T& operator*() const { return std::get<0>(state_); }
  T* operator->() { return &**this; }
  const T* operator->() const { return &**this; }
  const Error& error() const { return std::get<1>(state_); }

 private:
  std::variant<T, Error> state_;
};

using Ok = std::monostate;
using Status = Result<Ok>;

}  // namespace uctrace
