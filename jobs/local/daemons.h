// Finding daemons, and starting private ones.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "jobs/local/daemon_client.h"

namespace uctrace::jobs {

// A file of this installation, from its path below the prefix: "bin/uctraced".
Result<std::filesystem::path> FindOwnFile(const std::vector<std::string>& candidates);

// UCTRACE_SOCKET, else that of the settings file, else the service's socket.
std::string NodeDaemonAddress();
bool IsPrivateAddress(const std::string& address);

// Where this user's processes may be registered; for root, anyone's. Some may have no listener.
std::vector<std::string> DaemonAddresses();

std::string RandomName();

// Begins the run with this user's private daemon called `name`, and starts that if nobody has.
// It stays at least until the run or this process ends.
Result<DaemonClient> JoinPrivateDaemon(const std::string& name,
                                       const std::filesystem::path& work_path,
                                       const model::RunBegin& run);

}  // namespace uctrace::jobs
