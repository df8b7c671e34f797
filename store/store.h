// Event directories: publishing, finding and loading them.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/job.h"
#include "model/report.h"
#include "model/result.h"
#include "recorder/reader.h"

namespace uctrace::store {

// Writes one event directory, whole or not at all, and returns its path. `process` is the decoded
// `snapshot` with its dump, modules and frames filled in; `maps` is for a stackcore's text.
Result<std::filesystem::path> Publish(const std::filesystem::path& work_path,
                                      const recorder::Snapshot& snapshot,
                                      const model::Process& process, std::string_view maps);

// The same in two files, with only each thread's last events: for a process that ended well.
Result<std::filesystem::path> PublishCompactly(const std::filesystem::path& work_path,
                                               const recorder::Snapshot& snapshot,
                                               model::Process& process);

// A dump without rings as bytes, which may be published later or never. It holds no source lines.
struct HeldDump {
  recorder::Snapshot snapshot;
  model::Process process;
};
Result<std::string> Hold(const recorder::Snapshot& snapshot, const model::Process& process);
Result<HeldDump> Release(std::string_view held);

// One file of a dump may hold the process's output. If it cannot be read, it is taken to.
bool MayHoldOutput(std::string_view file_name);
bool HoldsOutput(const std::filesystem::path& file);
Result<std::string> WithoutOutput(const std::filesystem::path& file);

// Removes the oldest `schedule` directories of a trace directory until at most `limit` are left.
// Each process's first and newest one stay, even beyond the limit.
Status AgeSchedules(const std::filesystem::path& trace_directory, size_t limit);

// Creates the work path if need be, and says why a dump could not be written there.
// Also removes what dead writers left half-written.
Status CheckWritable(const std::filesystem::path& work_path);

// What an event directory's manifest says.
struct DumpEntry {
  std::filesystem::path directory;
  model::DumpKind kind = model::DumpKind::kSchedule;
  model::DumpReason reason = model::DumpReason::kRequested;
  model::TimeNs time = 0;
  model::TimeNs start_time = 0;
  std::string host;
  std::string program;
  int32_t pid = 0;
  int32_t rank = -1;
  MpiPhase mpi_phase = MpiPhase::kNotStarted;
  std::optional<model::Death> death;
  bool has_stacks = false;
  // The process's own account of its job.
  std::string job_key;
  std::string job_name;
  std::string launcher;
  std::string run_id;
  int32_t world_size = 0;
  bool live = false;  // It stands for a process on this node, and has no directory.
  std::optional<model::TraceSummary> trace;
  uint32_t spawn = 0;  // From 1 in the worlds that MPI_Comm_spawn made.
  // What GroupIntoJobs has added to `rank`, to number it after its parents.
  int32_t first_rank = 0;
  std::string work_path;  // The one that the process asked for, if any.
  uint32_t uid = 0;
  std::string verdict;  // Of a live one: what its daemon has announced.
};

// What the manifest of this process's dump would say.
DumpEntry EntryOf(const model::Process& process);
// The same for a process that a daemon has reported, if it were dumped now.
DumpEntry EntryOf(const model::Report& report);

// Whether both are dumps of one process.
bool AreOfOneProcess(const DumpEntry& a, const DumpEntry& b);

struct JobEntry {
  std::string id;  // Slurm's "4711.0", or a short digest.
  std::string key;
  std::string launcher;
  std::string run_id;  // UCTRACE_RUN_ID, which `uctrace-ctl run` sets.
  int32_t world_size = 0;
  model::TimeNs start_time = 0;
  std::vector<DumpEntry> dumps;  // By rank, host, pid and time.
};

// Oldest first. Live processes may be given too, as their EntryOf with `time` set to now. A job
// gets the same id from any subset of its dumps, except for the suffix that tells it from another
// job with that id.
std::vector<JobEntry> GroupIntoJobs(std::vector<DumpEntry> dumps);

struct Catalog {
  std::vector<JobEntry> jobs;            // Oldest first.
  std::vector<model::Problem> problems;  // Directories whose manifest cannot be read.
};

// Reads the manifests at and below each path: a work path or any directory below one.
// Fails only if none of the paths can be read. It may pass over dumps from before `since`.
Result<Catalog> Scan(const std::vector<std::filesystem::path>& paths, model::TimeNs since = 0);

// The job with this id, or the newest of its steps ("4711" for "4711.2"), or the one whose digest
// begins with it, or the newest with this key. The newest of all if `id` is empty.
Result<const JobEntry*> FindJob(const Catalog& catalog, std::string_view id);

// Damage that costs only records is added to `problems`, or without it to the dump's notes.
// `first_rank` is DumpEntry's.
Result<model::Process> LoadProcess(const std::filesystem::path& directory, recorder::Parts parts,
                                   std::vector<model::Problem>* problems = nullptr,
                                   int32_t first_rank = 0);

struct LoadOptions {
  recorder::Parts parts = recorder::Parts::kTables;
  bool earlier = false;     // Fill Job::earlier.
  bool all_modules = true;  // Else only UCP and those that a frame lies in.
};

// Unreadable dumps become Job::problems. Fails only if no process can be read.
Result<model::Job> LoadJob(const JobEntry& entry, const LoadOptions& options);

}  // namespace uctrace::store
