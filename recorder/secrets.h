// Which values of the environment are never recorded. Uses only libc, for the agent.
#pragma once

#include <string_view>

namespace uctrace::recorder {

inline constexpr char kWithheld[] = "(withheld)";

// True if the value carries other variables, or if it or its name looks like a secret's.
bool MayBeSecret(std::string_view name, std::string_view value);

}  // namespace uctrace::recorder
