// MUNGE's credentials. The library is the site's, which knows where its daemon listens. It is
// loaded on first use, since sites with Slurm's auth/slurm have none.
#pragma once

#include <cstdint>
#include <string>

#include "model/result.h"

namespace uctrace::proto {

// An empty `socket` is the library's default.
Result<std::string> MakeMungeCredential(const std::string& socket);  // Good for one call.
Result<uint32_t> UserOfMungeCredential(const std::string& credential, const std::string& socket);

}  // namespace uctrace::proto
