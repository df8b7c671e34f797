// Messages to a rank that has entered MPI_Finalize, and so will never receive them.
#include <fmt/core.h>

#include <algorithm>

#include "analysis/findings/rules.h"
#include "analysis/findings/wording.h"
#include "analysis/totals/unreceived.h"
#include "model/text.h"

namespace uctrace::analysis {

std::vector<Finding> FindUnmatchedMessages(const Situation& situation) {
  const model::Job& job = situation.job;
  std::vector<Unreceived> lost = FindUnreceived(situation);
  std::erase_if(lost, [&](const Unreceived& messages) {
    const model::Process& receiver = job.processes[messages.receiver];
    // A script that an exception has ended never came to its receives.
    return receiver.mpi_phase < MpiPhase::kFinalizing ||
           (receiver.exception && receiver.exception->uncaught);
  });
  if (lost.empty()) return {};
  NameRetiredTags(situation, lost);
  std::ranges::stable_sort(lost, std::greater(), &Unreceived::count);

  auto [finding, receivers, count] = BlameSenders(job, FindingKind::kUnmatchedMessage, lost);
  finding.summary = fmt::format("{} sent {} that {} had not received by MPI_Finalize.",
                                Who(job, finding.culprits), model::CountText(count, "message"),
                                Who(job, receivers));
  finding.advice =
      "Check the destination, tag and number of these sends. The same code hangs once a message is "
      "too large to be buffered.";
  return Only(std::move(finding));
}

}  // namespace uctrace::analysis
