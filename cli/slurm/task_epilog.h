// uctrace-ctl as srun's --task-epilog, which takes a program but no arguments. It is the one thing
// that a user without root can have run on each node after Slurm has killed a step's whole cgroup.
#pragma once

#include "config/variables.h"

namespace uctrace::cli {

inline bool IsTaskEpilog() { return config::OwnVariable("SLURM_SCRIPT_CONTEXT") == "epilog_task"; }

}  // namespace uctrace::cli
