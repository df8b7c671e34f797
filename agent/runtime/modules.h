// The files that are loaded into the process.
#pragma once

#include <link.h>

#include "agent/runtime/symbols.h"

namespace uctrace::agent {

// Visits them in load order until `visit` returns true, and says whether it did.
template <typename Visit>
bool ForEachModule(Visit visit) {
  const auto step = [](dl_phdr_info* module, size_t /*size*/, void* visitor) {
    return (*static_cast<Visit*>(visitor))(*module) ? 1 : 0;
  };
  return dl_iterate_phdr(step, &visit) != 0;
}

Extent ExtentOf(const dl_phdr_info& module);

// Adds those to the segment that were loaded since the last call.
void RecordModules();

}  // namespace uctrace::agent
