// What the UCP and UCT layers both need of the loaded UCX.
#pragma once

#include <ucs/type/status.h>

namespace uctrace::agent {

// Starts the recording if need be. True if UCX's structs have the layouts that the agent was built
// for; if not, it notes why neither layer is recorded.
bool StartUcx();

const char* UcxStatusText(ucs_status_t status);

}  // namespace uctrace::agent
