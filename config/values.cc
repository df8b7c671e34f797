#include "config/values.h"

#include <sys/un.h>

#include <charconv>

#include "config/variables.h"
#include "model/bounds.h"

namespace uctrace::config {

Result<uint64_t> ReadCount(std::string_view text) {
  uint64_t count = 0;
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  if (error != std::errc() || stop != text.data() + text.size() || count > UINT32_MAX) {
    return IsNot(text, "a whole number from 0 to 4294967295");
  }
  return count;
}

Result<uint64_t> ReadSize(std::string_view text) {
  const std::optional<uint64_t> size = recorder::ParseSize(text);
  if (!size) return IsNot(text, "a size such as 4M or 1.5 GiB");
  return *size;
}

Result<uint64_t> ReadSize(std::string_view text, const recorder::SizeSetting& setting) {
  const std::optional<uint64_t> size = recorder::ParseSize(text);
  if (size && *size >= setting.least && *size <= setting.most) return *size;
  return IsNot(text, std::string("a size from ") + setting.range);
}

Result<model::DurationNs> ReadDuration(std::string_view text) {
  const std::optional<uint64_t> duration = recorder::ParseDuration(text);
  if (!duration) return IsNot(text, "a duration such as 90s, 5m, 12h or 30d");
  return BoundedNs(*duration);
}

Result<model::DurationNs> ReadAge(std::string_view text) {
  Result<model::DurationNs> age = ReadDuration(text);
  if (age && *age != 0 && text.find_first_not_of("0123456789. \t") == std::string_view::npos) {
    return IsNot(text, "a duration with a unit, such as 12h or 30d");
  }
  return age;
}

Result<std::string> ReadAbsolutePath(std::string_view text) {
  if (!text.starts_with('/') || text.find('\0') != std::string_view::npos) {
    return IsNot(text, "an absolute path");
  }
  return std::string(text);
}

Result<std::string> ReadSocket(std::string_view text) {
  if (text.size() < sizeof(sockaddr_un::sun_path) &&
      (text.starts_with('@') || ReadAbsolutePath(text))) {
    return std::string(text);
  }
  return IsNot(text, "an absolute path or @NAME of at most 107 bytes");
}

Result<uint16_t> ReadPort(std::string_view text) {
  const Result<uint64_t> port = ReadCount(text);
  if (!port || *port == 0 || *port > UINT16_MAX) return IsNot(text, "a port from 1 to 65535");
  return static_cast<uint16_t>(*port);
}

Result<std::string> ReadEndpoint(std::string_view text) {
  if (text.empty()) return std::string();
  const size_t colon = text.rfind(':');
  const std::string_view host = text.substr(0, colon);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (colon == std::string_view::npos || host.empty() || !ReadPort(text.substr(colon + 1)) ||
      host.find_first_of(bracketed ? ", " : ", :") != std::string_view::npos) {
    return IsNot(text, "HOST:PORT, such as 127.0.0.1:9465");
  }
  return std::string(text);
}

}  // namespace uctrace::config
