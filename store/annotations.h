// What a daemon added to a decoded snapshot: the dump, the modules and the resolved call sites.
#pragma once

#include <string>
#include <string_view>

#include "model/process.h"
#include "model/result.h"

namespace uctrace::store {

std::string EncodeAnnotations(const model::Process& process);
Status ApplyAnnotations(std::string_view untrusted, model::Process& process);

}  // namespace uctrace::store
