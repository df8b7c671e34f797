// Which job a process belongs to, from what its launcher left in the environment.
// Uses only libc, so that the agent and `uctrace-ctl run` inside a launcher agree.
#pragma once

#include <cstdint>

namespace uctrace::recorder {

// The id of a `uctrace-ctl run` is so many hexadecimal digits. Inside a launcher, a sign leads
// them.
inline constexpr uint32_t kDigitsOfRunId = 16;
inline constexpr char kRunInsideLauncher = '+';

struct JobIdentity {
  // "openmpi", "hydra", "flux", "pals", "slurm" or "pmix"; empty if no launcher started this
  // process.
  const char* launcher = "";
  // The same in all processes of a launch, and not secret. A much later launch may have it again.
  // Empty without a launcher.
  char key[160] = {};
  // The scheduler's own id, such as "4711.0"; empty if there is none. Its other ids and the count
  // of its restarts may follow: "4711_3.0 4714.0 restart=1".
  char name[128] = {};
  int32_t rank = -1;
  int32_t size = 0;
  uint32_t spawn = 0;  // From 1 in the worlds that MPI_Comm_spawn started.
};

JobIdentity IdentifyJob();

}  // namespace uctrace::recorder
