// schedule_tracer_ts_{device}.txt: the state of a GPU that the process used, for people.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "model/process.h"

namespace uctrace::store {

// Their texts by name. An `exit` directory has none.
std::map<std::string, std::string> GpuFiles(const model::Process& process);

bool IsGpuFileName(std::string_view name);

}  // namespace uctrace::store
