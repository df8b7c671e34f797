// What a daemon added to a decoded snapshot: the dump, the modules and the resolved call sites.
#pragma once

#include <string>
#include <string_view>

#include "model/process.h"
#include "model/result.h"

namespace uctrace::store {

std::string EncodeDumpSection(const model::Process& process);
// `all_modules` is that of LoadOptions.
Status ApplyDumpSection(std::string_view untrusted, model::Process& process,
                        bool all_modules = true);

// What the process wrote last to standard output and error. Empty if there is nothing.
std::string EncodeOutput(const model::Process& process);
Status ApplyOutput(const std::string& untrusted, model::Process& process);

}  // namespace uctrace::store
