// GPUs and adapters: those that a process used, and those that its host has.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "model/event.h"
#include "model/fields.h"

namespace uctrace::model {

// As the CUDA driver named it to a process. Event::gpu indexes Process::gpus.
struct Gpu {
  std::string uuid;  // "GPU-8f6e…", as nvidia-smi prints it.
  std::string pci;   // "0000:3b:00.0", as in sysfs.
  std::string name;
  int32_t ordinal = -1;  // In this process, after CUDA_VISIBLE_DEVICES.
};

// Lifetime totals of a process's MPI calls on CUDA memory.
struct GpuTraffic {
  enum class Way : uint8_t {
    kSent,
    kReceived,
    kOther,    // Collectives, and one-sided, partitioned and file accesses.
    kExposed,  // The memory behind the window `comm`.
  };

  Way way = Way::kSent;
  int32_t peer = kNoPeer;
  MemoryKind memory = MemoryKind::kDevice;
  uint8_t gpu = 0;
  uint64_t messages = 0;
  uint64_t bytes = 0;
  uint32_t comm = kNoComm;  // With `tag`, the channel of sent and received messages.
  int32_t tag = kNoTag;
  uint64_t numbers = 0;  // A digest of which of the channel's messages these were.
};

struct NumaNode {
  int32_t id = 0;
  std::string cpus;  // "0-15,32-47"
};

struct Port {
  uint32_t number = 0;  // 0 for a network interface.
  std::string state;    // As sysfs words it: "ACTIVE", "DOWN", "up", "lowerlayerdown".
  // The error counters that are not 0, since the adapter was started. Only in a failure or stall.
  std::map<std::string, uint64_t> errors;

  bool IsDown() const { return state == "DOWN" || state.ends_with("down"); }
};

struct Adapter {
  std::string name;  // "mlx5_0", "eth0": Interface::device without its port.
  std::string pci;
  int32_t numa = -1;  // -1 if unknown.
  std::vector<Port> ports;
};

struct GpuError {
  uint64_t xid = 0;
  TimeNs time = 0;  // When the daemon learned of it.
};
UCTRACE_FIELDS(GpuError, xid, time)

struct GpuProcess {
  int32_t pid = 0;
  std::optional<uint64_t> memory;
};
UCTRACE_FIELDS(GpuProcess, pid, memory)

// What NVML said of a GPU. What it would not say is empty.
struct GpuState {
  std::string uuid;
  std::string pci;
  std::string name;
  int32_t index = -1;  // NVML's, which nvidia-smi shows.
  int32_t numa = -1;
  std::string trouble;  // Why its state is missing or cut short.
  bool lost = false;    // It has fallen off the bus.
  std::vector<GpuError> errors;
  std::optional<uint64_t> corrected_ecc;  // Since the driver was loaded.
  std::optional<uint64_t> uncorrected_ecc;
  std::optional<uint64_t> memory_used;
  std::optional<uint64_t> memory_total;
  std::optional<uint32_t> utilisation;  // Per cent.
  std::optional<uint64_t> throttling;   // NVML's bits.
  std::optional<std::vector<GpuProcess>> processes;
};
UCTRACE_FIELDS(GpuState, uuid, pci, name, index, numa, trouble, lost, errors, corrected_ecc,
               uncorrected_ecc, memory_used, memory_total, utilisation, throttling, processes)

// The host as the daemon saw it for a dump.
struct Hardware {
  std::vector<NumaNode> numa_nodes;
  std::vector<Adapter> adapters;  // Those that the process opened.
  std::vector<GpuState> gpus;     // All of the host's, if the process used one.
};

}  // namespace uctrace::model
