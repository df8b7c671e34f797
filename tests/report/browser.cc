#include "tests/report/browser.h"

#include <cstdlib>

#include "tests/support/files.h"
#include "tests/support/product.h"

namespace uctrace::test {
namespace {

// Read before a test takes uctrace's variables away.
const std::string kScreenshots = [] {
  const char* folder = std::getenv("UCTRACE_SCREENSHOTS");
  return folder == nullptr ? "" : std::filesystem::absolute(folder).string();
}();
const std::string kBrowser = [] {
  const char* name = std::getenv("UCTRACE_BROWSER");
  return name == nullptr ? "chromium" : name;
}();

}  // namespace

Outcome CheckReport(const std::filesystem::path& work, const std::string& scene,
                    const Argv& flags) {
  Outcome written = Ctl(Concat({{"report", work, "-o", "job.html"}, flags}));
  if (!written.ok()) return written;
  for (const std::string command : {"stats", "diagnose"}) {
    WriteFile(command + ".json", Ctl({command, work, "--format", "json"}).out);
  }
  return RunCommand({UCTRACE_NODE, UCTRACE_CHECKS, scene, kBrowser, kScreenshots},
                    {.env = {{"NODE_PATH", UCTRACE_NODE_PATH}}, .deadline = 5 * kDeadline / 3});
}

}  // namespace uctrace::test
