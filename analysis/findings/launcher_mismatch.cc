#include <fmt/format.h>

#include "analysis/findings/rules.h"
#include "model/facts.h"
#include "model/text.h"

namespace uctrace::analysis {

std::vector<Finding> FindLauncherMismatch(const Situation& situation) {
  Finding finding{FindingKind::kLauncherMismatch};
  for (const ProcessIndex index : situation.roster.members()) {
    if (!situation.job.processes[index].alone) continue;
    finding.culprits.push_back(index);
    finding.evidence.push_back({.process = index, .detail = "rank 0 of 1 in its MPI_COMM_WORLD"});
  }
  if (finding.culprits.empty()) return {};
  const model::Process& first = situation.job.processes[finding.culprits.front()];
  finding.summary = fmt::format(
      "the launcher started {} processes, but MPI made each a world of its own, so they did not "
      "work together.",
      first.world_size);
  finding.notes.push_back(fmt::format("The launcher is {}, and the library is {}.",
                                      model::Printable(first.Fact(fact::kLauncher)),
                                      model::Printable(first.Fact(fact::kMpiVersion))));
  finding.advice =
      first.Fact(fact::kLauncher) == "slurm"
          ? "Give srun the --mpi option that this library needs; srun --mpi=list shows the choices."
          : "Start the program with the mpirun of the MPI that it is linked to.";
  return Only(std::move(finding));
}

}  // namespace uctrace::analysis
