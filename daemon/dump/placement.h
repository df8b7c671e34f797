// Whether a dump is written, and to which work path.
#pragma once

#include <filesystem>
#include <functional>
#include <string_view>

#include "daemon/dump/task.h"
#include "model/process.h"
#include "recorder/reader.h"

namespace uctrace::daemon {

// Tells the daemon what the worker is about to do, in case it hangs.
using Announce = std::function<void(Reply::Stage)>;

struct DumpContent {
  const recorder::Snapshot& snapshot;
  model::Process& process;  // Its Dump::trace is set, if it is traced.
  std::string_view maps;
  bool exit_dumps = true;
  bool full_history = true;
};

bool IsInNodeWorkPath(const Task& task, const std::filesystem::path& work_path);
uint64_t MinFreeOf(const Task& task, uint64_t capacity);  // As config::Aging's.

// Sets the outcome, and the report's directory, work path and warnings, or its error.
void PlaceDump(const Task& task, const DumpContent& content, const Announce& announce,
               Reply& reply);

}  // namespace uctrace::daemon
