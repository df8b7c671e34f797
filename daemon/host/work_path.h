// The folders of a node's work path. Only the daemon makes them.
#pragma once

#include <set>
#include <vector>

#include "daemon/host/config.h"
#include "os/unix_socket.h"

namespace uctrace::daemon {

// Not left to the store, which would close it to the users whose folders it holds.
Status MakeWorkPath(const Config& config);
// The same for the main thread, which a file system that hangs must not hold for long.
Status MakeWorkPathInTime(const std::shared_ptr<const Config>& config);

// Only its owner may look inside.
Status MakeUserFolder(const Config& config, const os::Credentials& user);

// The latest work paths of their own to which a user's dumps have gone. They are kept in the node's
// work path, so that the dumps can be served later. Any thread may call these.
void RememberWorkPath(const Config& config, uint32_t uid, const std::string& work_path);
std::vector<std::string> RememberedWorkPaths(const Config& config, uint32_t uid);
std::set<uint32_t> UsersWithWorkPaths(const Config& config);

}  // namespace uctrace::daemon
