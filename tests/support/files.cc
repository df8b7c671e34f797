#include "tests/support/files.h"

#include <cstdlib>
#include <fstream>
#include <sstream>
#include <stdexcept>

#include "tests/support/check.h"

namespace uctrace::test {

namespace fs = std::filesystem;

ScratchDirectory::ScratchDirectory() {
  std::string name = "/tmp/uctrace-test.XXXXXX";
  Check(mkdtemp(name.data()) ? 0 : -1, "cannot create " + name);
  path_ = name;
}

ScratchDirectory::~ScratchDirectory() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

std::string ReadFile(const fs::path& path) {
  const std::ifstream file(path, std::ios::binary);
  Check(file ? 0 : -1, "cannot read " + path.string());
  std::ostringstream content;
  content << file.rdbuf();
  return content.str();
}

void WriteFile(const fs::path& path, std::string_view content) {
  if (path.has_parent_path()) fs::create_directories(path.parent_path());
  std::ofstream file(path, std::ios::binary);
  file << content << std::flush;
  Check(file ? 0 : -1, "cannot write " + path.string());
}

int MarkedLine(const fs::path& source, std::string_view marker) {
  const std::string comment = "// @" + std::string(marker);
  std::istringstream lines(ReadFile(fs::path(UCTRACE_SOURCE_DIR) / source));
  int found = 0;
  int number = 0;
  for (std::string line; std::getline(lines, line);) {
    ++number;
    if (!line.ends_with(comment)) continue;
    if (found != 0) throw std::runtime_error(source.string() + " repeats " + comment);
    found = number;
  }
  if (found == 0) throw std::runtime_error(source.string() + " lacks " + comment);
  return found;
}

}  // namespace uctrace::test
