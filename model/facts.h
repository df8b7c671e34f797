// The keys of the facts that a process records about itself. Values are text.
#pragma once

namespace uctrace::fact {

inline constexpr char kAgentVersion[] = "agent.version";
inline constexpr char kHost[] = "host";
inline constexpr char kBootId[] = "boot_id";
inline constexpr char kProgram[] = "program";  // The executable's path.
inline constexpr char kScript[] = "script";    // What a Python interpreter was told to run.
inline constexpr char kCwd[] = "cwd";          // The working directory at start-up.
inline constexpr char kAlarmHandler[] = "handles.sigalrm";  // "1" if it ever has.
inline constexpr char kCpus[] =
    "cpus";  // The affinity after MPI_Init, then at MPI_Finalize: "0-3,8".
inline constexpr char kMemoryCgroup[] = "cgroup";  // The text of /proc/self/cgroup.

// Only if the process is to be traced: the most bytes that its job's traces may take on a node.
inline constexpr char kTraceSize[] = "trace.size";

// See recorder/job_identity.h.
inline constexpr char kLauncher[] = "job.launcher";
inline constexpr char kJobKey[] = "job.key";
inline constexpr char kJobName[] = "job.name";
inline constexpr char kSpawn[] = "job.spawn";  // Only in a spawned world: its number, from 1.
// Only in a process that was launched as a rank, and is recorded because it ended before MPI_Init.
inline constexpr char kEndedEarly[] = "job.ended_early";

inline constexpr char kMpiAbi[] = "mpi.abi";  // One of kMpiAbiNames, or "unknown".
inline constexpr char kMpiVersion[] = "mpi.version";
// Nanoseconds from the start of the recording to that of MPI, for a process that annotates or uses
// UCX first. Absent if MPI started the recording and it is not traced.
inline constexpr char kMpiDelay[] = "mpi.delay_ns";
// Only if an MPI with MPICH's ABI has loaded libfabric: its path.
inline constexpr char kLibfabric[] = "mpi.libfabric";
inline constexpr char kUcxVersion[] = "ucx.version";
// The memory domains that UCX opened, whether or not it then used them: "self tcp mlx5_0".
inline constexpr char kUcxDomains[] = "ucx.domains";

// kRecorded, or a sentence that says why the layer is not. Absent if the process never started it.
inline constexpr char kLayerPrefix[] = "layer.";  // And the layer's name.
inline constexpr char kMpiLayer[] = "layer.mpi";
inline constexpr char kUcpLayer[] = "layer.ucp";
inline constexpr char kUctLayer[] = "layer.uct";
inline constexpr char kRecorded[] = "recorded";

// Followed by a variable's name. Only UCX_*, OMPI_MCA_*, MPIR_CVAR_*, UCTRACE_* and SLURM ids.
inline constexpr char kEnvironmentPrefix[] = "env.";
// Followed by a topic, such as a variable's name. The value is a sentence for the user.
inline constexpr char kWarningPrefix[] = "warning.";

}  // namespace uctrace::fact
