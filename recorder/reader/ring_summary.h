// What `diagnose` needs of the rings, as tables, so that it need not load any events.
#pragma once

#include "recorder/reader.h"

namespace uctrace::recorder {

// Adds kPredecessors and kExchanges.
void SummarizeRings(Snapshot& snapshot);

}  // namespace uctrace::recorder
