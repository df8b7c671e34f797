// The host's NUMA nodes, and where a process's adapters and GPUs lie among them.
#pragma once

#include "model/process.h"
#include "proto/worker.pb.h"

namespace uctrace::daemon {

// It reads only files of sysfs that the kernel answers without asking a device.
model::Hardware HardwareOf(const model::Process& process, const proto::Task& task);

}  // namespace uctrace::daemon
