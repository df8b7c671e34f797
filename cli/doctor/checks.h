// What `doctor` examines. No check changes anything or waits without a deadline.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace uctrace::cli::doctor {

inline constexpr std::chrono::seconds kTimeout{5};
// For what loads libraries or writes a dump, perhaps on a busy node and a shared file system.
inline constexpr std::chrono::seconds kLongTimeout{30};

// Broken: jobs that start as this command did would lose their record, or all of a layer's.
enum class Health : uint8_t { kOk, kWarning, kBroken };

struct Check {
  std::string name;  // Scripts rely on it. A check with several faults appears once for each.
  Health health = Health::kOk;
  std::string message;  // Not escaped.
  std::string fix;      // Empty if all is well.
};
using Checks = std::vector<Check>;

// The node's daemon, if it has answered.
struct Service {
  std::string address;
  std::string work_path;  // This user's.
};

// installation.cc
Check CheckAgent();
Check CheckDaemon();
Check CheckService(std::optional<Service>& answered);

// settings.cc
Checks CheckSettingsFile();
Checks CheckVariables();

// machine.cc
Check CheckSharedMemory();
Check CheckSegments();
Check CheckPidfds();
Check CheckClock();

// container.cc. There are none outside a container.
Checks CheckContainer();

// gpus.cc
Checks CheckGpus();

// work_paths.cc
Checks CheckOwnWorkPath(const std::optional<Service>& service);
Check CheckServiceWorkPath(const Service& service);

// recording.cc. `mpi` is a library, kNoMpi, or empty for the one that a job would get.
inline constexpr char kNoMpi[] = "none";
Checks CheckRecording(const std::optional<Service>& service, const std::string& mpi);

}  // namespace uctrace::cli::doctor
