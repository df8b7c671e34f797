// The folders of a node's work path. Only the daemon makes them.
#pragma once

#include "daemon/config.h"
#include "os/unix_socket.h"

namespace uctrace::daemon {

// Not left to the store, which would close it to the users whose folders it holds.
Status MakeWorkPath(const Config& config);

// Only its owner may look inside.
Status MakeUserFolder(const Config& config, const os::Credentials& user);

}  // namespace uctrace::daemon
