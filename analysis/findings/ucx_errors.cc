#include "analysis/findings/ucx_errors.h"

#include <fmt/core.h>

#include <algorithm>

#include "analysis/findings/evidence.h"
#include "analysis/names.h"
#include "model/text.h"

namespace uctrace::analysis {
namespace {

struct UcxErrors {
  ProcessIndex process = 0;
  const model::Failure* first = nullptr;
  const model::Failure* last = nullptr;
  uint64_t count = 0;
  bool exact = true;  // Else errors of MPI that the record no longer holds may be among them.
};

UcxErrors UcxErrorsOf(const Situation& situation, ProcessIndex index) {
  const Ends& ends = situation.ends;
  UcxErrors errors{index};
  uint64_t kept = 0;
  uint64_t of_mpi = 0;
  for (const model::Failure& failure : situation.job.processes[index].failures) {
    if (ends.moment != 0 && situation.clocks.JobTime(index, failure.time) > ends.moment) break;
    ++kept;
    if (!model::IsUcx(failure.layer)) {
      ++of_mpi;
      continue;
    }
    if (errors.first == nullptr) errors.first = &failure;
    errors.last = &failure;
    errors.count = std::max(failure.number, kept) - of_mpi;
    errors.exact = failure.number <= kept;
  }
  return errors;
}

}  // namespace

void NoteUcxErrors(const Situation& situation, Finding& finding) {
  std::vector<ProcessIndex> troubled;
  UcxErrors most;
  uint64_t count = 0;
  bool exact = true;
  for (const ProcessIndex index : situation.roster.members()) {
    const UcxErrors errors = UcxErrorsOf(situation, index);
    if (errors.last == nullptr) continue;
    troubled.push_back(index);
    count += errors.count;
    exact = exact && errors.exact;
    if (errors.count > most.count) most = errors;
  }
  if (most.last == nullptr) return;
  finding.notes.push_back(fmt::format("UCX had reported {}{} in {}.", exact ? "" : "up to ",
                                      model::CountText(count, "error"),
                                      GroupPhrase(situation.job, troubled)));
  const auto quote = [&](const char* which, const model::Failure& failure) {
    finding.notes.push_back(
        fmt::format("The {} in {}, at {}: {}", which, GroupName(situation.job, {most.process}),
                    model::TimeText(situation.clocks.JobTime(most.process, failure.time)),
                    OneLine(failure.text)));
  };
  if (most.first->text != most.last->text) quote("first", *most.first);
  quote(most.count == 1 ? "one" : "last", *most.last);
}

}  // namespace uctrace::analysis
