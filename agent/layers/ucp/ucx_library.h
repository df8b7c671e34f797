// What the UCP and UCT layers both need of the loaded UCX.
#pragma once

#include <ucs/type/status.h>

namespace uctrace::agent {

// Starts the recording if need be. True if UCX's structs have the layouts that the agent was built
// for; if not, it notes why neither layer is recorded.
bool StartUcx();

// Its transports may treat a completion in a way that a proxy does not reproduce.
bool IsUcxNewerThanChecked();

const char* UcxStatusText(ucs_status_t status);

}  // namespace uctrace::agent
