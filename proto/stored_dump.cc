#include "proto/stored_dump.h"

#include "model/bounds.h"
#include "model/text.h"
#include "proto/convert.h"
#include "store/format/layout.h"

namespace uctrace::proto {

using model::Printable;

StoredDump FromEntry(const store::DumpEntry& entry) {
  StoredDump dump;
  dump.set_trace_directory(entry.directory.parent_path().filename());
  dump.set_event_directory(entry.directory.filename());
  dump.set_kind(std::string(model::Name(entry.kind)));
  dump.set_reason(std::string(model::Name(entry.reason)));
  dump.set_time_ns(entry.time);
  dump.set_start_time_ns(entry.start_time);
  dump.set_host(Printable(entry.host));
  dump.set_program(Printable(entry.program));
  dump.set_pid(entry.pid);
  if (entry.rank >= 0) dump.set_rank(entry.rank - entry.first_rank);
  dump.set_mpi_phase(static_cast<Process::Phase>(entry.mpi_phase));
  if (entry.death) *dump.mutable_death() = FromModel(*entry.death);
  dump.set_has_stacks(entry.has_stacks);
  dump.set_job_key(Printable(entry.job_key));
  dump.set_job_name(Printable(entry.job_name));
  dump.set_launcher(Printable(entry.launcher));
  dump.set_run_id(Printable(entry.run_id));
  dump.set_world_size(entry.world_size);
  dump.set_spawn(entry.spawn);
  return dump;
}

Result<store::DumpEntry> ToEntry(const StoredDump& dump) {
  if (!store::IsTraceDirectoryName(dump.trace_directory()) ||
      !store::IsEventDirectoryName(dump.event_directory())) {
    return Error{"it lists a dump under a name that uctrace gives none"};
  }
  const auto within = [](int64_t value, int64_t most) { return value >= 0 && value <= most; };
  if (!within(dump.time_ns(), kMaxNs) || !within(dump.start_time_ns(), kMaxNs) ||
      !within(dump.death().time_ns(), kMaxNs) || !within(dump.rank(), kMaxRanks - 1) ||
      !within(dump.world_size(), kMaxRanks) || !Process::Phase_IsValid(dump.mpi_phase())) {
    return Error{"it lists a dump with a number that is out of range"};
  }
  using model::DumpKind;
  using model::DumpReason;
  return store::DumpEntry{
      .directory = std::filesystem::path(dump.trace_directory()) / dump.event_directory(),
      .kind = model::FromName<DumpKind>(dump.kind()).value_or(DumpKind::kSchedule),
      .reason = model::FromName<DumpReason>(dump.reason()).value_or(DumpReason::kRequested),
      .time = dump.time_ns(),
      .start_time = dump.start_time_ns(),
      .host = Printable(dump.host()),
      .program = Printable(dump.program()),
      .pid = dump.pid(),
      .rank = dump.has_rank() ? dump.rank() : -1,
      .mpi_phase = static_cast<MpiPhase>(dump.mpi_phase()),
      .death = dump.has_death() ? std::optional(ToModel(dump.death())) : std::nullopt,
      .has_stacks = dump.has_stacks(),
      .job_key = Printable(dump.job_key()),
      .job_name = Printable(dump.job_name()),
      .launcher = Printable(dump.launcher()),
      .run_id = Printable(dump.run_id()),
      .world_size = dump.world_size(),
      .spawn = dump.spawn(),
      .uid = dump.uid()};
}

}  // namespace uctrace::proto
