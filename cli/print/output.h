// Buffered writing to a descriptor, which remembers the first failure.
#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>
#include <utility>

namespace uctrace::cli {

class Output {
 public:
  explicit Output(int fd) : fd_(fd) {}
  ~Output() { Flush(); }
  Output(const Output&) = delete;
  Output& operator=(const Output&) = delete;

  // Neither escapes anything: pass users' text through model::Printable.
  // It keeps all its text, for held().
  static Output InMemory() { return Output(-1); }
  const std::string& held() const { return buffer_; }

  void Write(std::string_view text) {
    buffer_.append(text);
    if (buffer_.size() >= kFlushBytes) Flush();
  }
  template <typename... Args>
  void Print(fmt::format_string<Args...> format, Args&&... args) {
    Write(fmt::format(format, std::forward<Args>(args)...));
  }

  void Flush();

  // The errno of the first failed write, or 0. Later text is dropped, so a long loop may stop.
  int error() const { return error_; }

 private:
  static constexpr size_t kFlushBytes = size_t{64} << 10;

  int fd_;
  int error_ = 0;
  std::string buffer_;
};

}  // namespace uctrace::cli
