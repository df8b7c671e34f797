// Dumping a traced process. None of it waits for the trace's writer or reads more than the trace's
// end, and without the trace the dump is that of any other process.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>

#include "recorder/reader.h"
#include "store/write/staging.h"

namespace uctrace::store {

// Puts the growing trace, if there is one, into the staging. Returns the snapshot without the older
// records that the trace holds, and sets the process's losses and Dump::trace.
recorder::Snapshot AttachTrace(const std::filesystem::path& growing,
                               const recorder::Snapshot& snapshot, Staging& staging,
                               model::Process& process);

// As Publish, after AttachTrace.
Result<std::filesystem::path> PublishWithTrace(const std::filesystem::path& work_path,
                                               const recorder::Snapshot& snapshot,
                                               model::Process& process, std::string_view maps,
                                               const std::filesystem::path& growing);

}  // namespace uctrace::store
