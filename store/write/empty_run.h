// When a `uctrace-ctl run` last recorded nothing, so that an older job is not taken for it.
#pragma once

#include <filesystem>

#include "model/event.h"

namespace uctrace::store {

// A failure is ignored.
void NoteEmptyRun(const std::filesystem::path& work_path, model::TimeNs start);

model::TimeNs LastEmptyRun(const std::filesystem::path& work_path);  // 0 if there was none.

}  // namespace uctrace::store
