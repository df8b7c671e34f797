// The events that a process's channels count.
#pragma once

#include "model/event.h"

namespace uctrace::model {

// Exactly the events that Channel::sends and Channel::received count, but for cancelled sends.
// Event::peer may be MPI_PROC_NULL or unknown. A send begins at `time`; a receive ends at `time`
// plus `duration`.
bool BeginsASend(const Op& op, const Event& event);
bool EndsAReceive(const Op& op, const Event& event);

}  // namespace uctrace::model
