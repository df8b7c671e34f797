// The keys of a process's facts about CUDA. See facts.h.
#pragma once

namespace uctrace::fact {

// The UUIDs of all GPUs that the CUDA driver shows to the process, with spaces between them.
inline constexpr char kVisibleGpus[] = "cuda.visible";

// Present if the process moved CUDA memory, but its agent cannot tell that from the host's.
inline constexpr char kNoCudaWarning[] = "warning.cuda";

}  // namespace uctrace::fact
