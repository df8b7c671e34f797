// What goes into a bundle.
#pragma once

#include <string>
#include <vector>

#include "cli/bundle/archive.h"
#include "jobs/jobs.h"

namespace uctrace::cli::bundle {

struct Packed {
  size_t dumps = 0;
  bool has_output = false;            // Of the job's processes.
  std::vector<std::string> left_out;  // "PATH: why".
};

// The job's event directories, as in a work path. Takes only the regular files that uctrace writes.
Packed AddDumps(const store::JobEntry& job, bool without_output, Archive& archive);

// What the reading commands say, what the ranks saw, and the README. The job must have been loaded
// with its earlier dumps.
void AddTexts(jobs::LoadedJob& selected, const Packed& packed,
              const std::vector<std::filesystem::path>& symbol_paths, Archive& archive);

}  // namespace uctrace::cli::bundle
