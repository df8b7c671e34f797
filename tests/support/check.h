// Failed system calls in test helpers become exceptions, which GoogleTest reports.
#pragma once

#include <cerrno>
#include <string>
#include <system_error>

namespace uctrace::test {

template <typename T>
T Check(T result, const std::string& what) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), what);
  return result;
}

}  // namespace uctrace::test
