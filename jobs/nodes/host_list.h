// Lists of hosts, as people and schedulers write them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "model/result.h"

namespace uctrace::jobs {

struct Host {
  std::string name;   // Or an address, without brackets.
  uint16_t port = 0;  // 0 if none was given.

  std::string Text() const;  // "gpu001", "gpu001:7465", "[::1]:7465"
  auto operator<=>(const Host&) const = default;
};

// Each of these gives at least one host, in the order written and without repeats.

// "gpu[001-128,200],r[1-2]n[1-4],login1:7000,[::1]:7000"
Result<std::vector<Host>> ParseHostList(std::string_view text);

// The host files of Open MPI, MPICH, PBS, LSF and Grid Engine. Errors begin with "`name`:LINE".
Result<std::vector<Host>> ParseHostFile(std::string_view text, const std::string& name);

// A host file if `argument` has a slash or names a file, else a host list.
Result<std::vector<Host>> ReadHosts(const std::string& argument);

// The inverse of ParseHostList, sorted.
std::string FoldHosts(const std::vector<Host>& hosts);

}  // namespace uctrace::jobs
