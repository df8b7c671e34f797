#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>

#include "model/result.h"

namespace uctrace::os {

// A reader finds the old file or the new one. It is not synced: this is for files in /run.
Status ReplaceFile(const std::string& path, std::string_view content, mode_t mode);

}  // namespace uctrace::os
