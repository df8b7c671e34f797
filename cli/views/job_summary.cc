#include "cli/views/job_summary.h"

#include "model/text.h"

namespace uctrace::cli {

std::string KeptText(const model::TraceSummary& trace) {
  const std::string all = model::CountText(trace.records + trace.missing, "event");
  return trace.missing == 0 ? all : fmt::format("{} of {}", trace.records, all);
}

void PrintHeading(const jobs::LoadedJob& selected, Output& out, model::TimeNs start) {
  const store::JobSummary summary = Summarize(selected.entry);
  const std::string choice =
      selected.jobs_passed_over == 0
          ? ""
          : fmt::format(" (the newest of {})", selected.jobs_passed_over + 1);
  const std::string hosts =
      summary.hosts.size() > 1 ? fmt::format(" on {} hosts", summary.hosts.size()) : "";
  out.Print("Job {}{}: {}, {}{}, started {}, {}\n", model::Printable(selected.entry.id), choice,
            model::Printable(summary.program), summary.size, hosts,
            model::TimeText(start != 0 ? start : selected.entry.start_time), summary.ending);
}

}  // namespace uctrace::cli
