// A user's or a site's own command, to which something is announced.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "os/deadline.h"

namespace uctrace::os {

inline constexpr std::chrono::seconds kLongestHook{20};

// The shell gets only `command` to interpret. `variables` ("NAME=VALUE") are added to the
// environment, and all output goes to our standard error. A hook that is late is killed with its
// process group.
Status RunHook(const std::string& command, std::string_view input,
               std::vector<std::string> variables, const std::function<bool()>& cancelled = {});

}  // namespace uctrace::os
