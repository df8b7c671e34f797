#include <stdexcept>

#include "store/store.h"
#include "tests/fuzz/targets.h"

namespace uctrace::fuzz {

std::vector<std::filesystem::path> FixtureDumps(const std::string& name) {
  const Result<store::Catalog> catalog = store::Scan({UCTRACE_FIXTURES "/" + name});
  if (!catalog) throw std::runtime_error(catalog.error().message);
  std::vector<std::filesystem::path> directories;
  for (const store::DumpEntry& dump : catalog->jobs.at(0).dumps) {
    directories.push_back(dump.directory);
  }
  return directories;
}

}  // namespace uctrace::fuzz
