// Whether a dump is written, and to which work path.
#pragma once

#include <filesystem>
#include <functional>
#include <string_view>

#include "model/process.h"
#include "proto/worker.pb.h"
#include "recorder/reader.h"

namespace uctrace::daemon {

// Tells the daemon what the worker is about to do, in case it hangs.
using Announce = std::function<void(proto::Reply::Stage)>;

struct DumpContent {
  const recorder::Snapshot& snapshot;
  model::Process& process;  // Its Dump::trace is set, if it is traced.
  std::string_view maps;
  bool exit_dumps = true;
};

bool IsInNodeWorkPath(const proto::Task& task, const std::filesystem::path& work_path);
uint64_t MinFreeOf(const proto::Task& task, uint64_t capacity);  // As config::Aging's.

// Sets the outcome, and the report's directory, work path and warnings, or its error.
void Place(const proto::Task& task, const DumpContent& content, const Announce& announce,
           proto::Reply& reply);

}  // namespace uctrace::daemon
