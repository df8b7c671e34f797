#pragma once

#include <unistd.h>

#include <climits>
#include <string>

namespace uctrace::os {

inline std::string HostName() {
  char host[HOST_NAME_MAX + 1] = {};
  gethostname(host, sizeof host - 1);
  return host;
}

}  // namespace uctrace::os
