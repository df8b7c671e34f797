#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "analysis/findings/evidence.h"
#include "analysis/findings/process_evidence.h"
#include "analysis/findings/rules.h"
#include "analysis/names.h"

namespace uctrace::analysis {

std::vector<Finding> FindErrorExit(const Situation& situation) {
  if (situation.ends.first) return {};
  Finding finding{FindingKind::kErrorExit};
  std::set<int32_t> codes;
  std::vector<ProcessIndex> cut_off;
  bool uses_mpi = false;
  for (const ProcessIndex index : situation.roster.members()) {
    const model::Process& process = situation.job.processes[index];
    const bool finished = situation.ends.of[index].kind == EndKind::kFinished;
    uses_mpi |= process.mpi_phase != MpiPhase::kNotStarted;
    if (process.mpi_phase == MpiPhase::kStarting || process.mpi_phase == MpiPhase::kRunning)
      return {};
    if (situation.ends.of[index].kind == EndKind::kKilled) cut_off.push_back(index);
    const int32_t code = ExitCodeOf(process).value_or(0);
    if (!finished || code == 0) continue;
    codes.insert(code);
    finding.culprits.push_back(index);
    const std::optional<CodeLocation> place = PlaceOfLeaving(process);
    finding.evidence.push_back({index, "exit", fmt::format("code {}", code)});
    if (place) Locate(finding.evidence.back(), *place);
  }
  if (finding.culprits.empty()) return {};

  const std::string& site = finding.evidence.front().site;
  const bool at_one_place =
      !site.empty() &&
      std::ranges::count(finding.evidence, site, &Evidence::site) == std::ssize(finding.evidence);
  finding.summary =
      fmt::format("{} exited with {}{}{}", Subject(situation, finding.culprits),
                  codes.size() == 1 ? fmt::format("code {}", *codes.begin()) : "failure codes",
                  uses_mpi ? " after MPI_Finalize" : "", at_one_place ? ", at " + site : "");
  AddReasonForLeaving(situation, finding.culprits, finding);
  for (const ProcessIndex index : cut_off) {
    finding.evidence.push_back(
        {.process = index, .note = uses_mpi ? "killed in or after MPI_Finalize" : "killed"});
  }
  if (!cut_off.empty()) {
    finding.notes.push_back("The launcher then ended " + GroupPhrase(situation.job, cut_off) + ".");
  }
  NoteMissingRanks(situation, finding);
  return Only(std::move(finding));
}

}  // namespace uctrace::analysis
