// Puts data into the page that web/ was bundled into.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "model/result.h"

namespace uctrace::exports::report {

// The parts become one zlib stream, in base64. Nothing of the job is in the page as markup.
Result<std::string> FillPage(const std::vector<std::string_view>& parts);

}  // namespace uctrace::exports::report
