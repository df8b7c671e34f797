// Addresses to functions, files and lines.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "model/process.h"

namespace uctrace::symbols {

// Keeps the files that it has opened, so one Resolver should serve all ranks of a job.
class Resolver {
 public:
  // `symbol_paths` are searched for binaries and debug files, by build id and by name.
  explicit Resolver(std::vector<std::filesystem::path> symbol_paths = {});
  ~Resolver();
  Resolver(const Resolver&) = delete;
  Resolver& operator=(const Resolver&) = delete;

  // Sets the module and locations of every site and stack frame that has no source line yet. A file
  // whose build id differs from the recorded one is never used. Returns a sentence for each module
  // that was needed and is missing or different.
  std::vector<std::string> Resolve(model::Process& process);

 private:
  class Files;
  std::unique_ptr<Files> files_;
};

}  // namespace uctrace::symbols
