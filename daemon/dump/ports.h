// The state of an adapter's ports, from sysfs.
#pragma once

#include <filesystem>
#include <vector>

#include "model/devices.h"

namespace uctrace::daemon {

// `adapter` is a folder of /sys/class/infiniband or /sys/class/net. Reading an RDMA adapter's
// counters asks its firmware, so they are left out if that takes more than a second.
std::vector<model::Port> PortsOf(const std::filesystem::path& adapter, bool with_counters);

}  // namespace uctrace::daemon
