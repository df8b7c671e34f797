// Opens a job's report in headless Chromium. For tests that are an IsolatedTest.
#pragma once

#include <filesystem>
#include <string>

#include "tests/support/command.h"

namespace uctrace::test {

// Writes the report with `flags`, and runs the checks that web/test/scenes.ts has for `scene`
// against the answers of `stats` and `diagnose`. With UCTRACE_SCREENSHOTS=FOLDER in the test
// program's environment, the page and a picture of it are left there.
Outcome CheckReport(const std::filesystem::path& work, const std::string& scene,
                    const Argv& flags = {});

}  // namespace uctrace::test
