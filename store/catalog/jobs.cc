// Which dumps belong to one launch, and what it is called.
#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <span>
#include <tuple>
#include <utility>

#include "model/bounds.h"
#include "recorder/digest.h"
#include "store/store.h"

namespace uctrace::store {
namespace {

// Far more than a launcher needs to start all ranks, or than hosts' clocks differ.
constexpr model::DurationNs kLongestGap = int64_t{3600} * 1'000'000'000;
constexpr size_t kSuffixDigits = 4;

auto ProcessOf(const DumpEntry& dump) { return std::tie(dump.start_time, dump.host, dump.pid); }

bool UsesMpi(const DumpEntry& dump) { return dump.mpi_phase != MpiPhase::kNotStarted; }

// Gathers the processes of one key, in the order of their starts. Each is given by its newest dump.
class Launch {
 public:
  bool Admits(const DumpEntry& process) const {
    if (process.job_key != job_.key || process.start_time > last_seen_ + kLongestGap) return false;
    // MPI_COMM_WORLD has each rank once. Helpers beside the ranks share their numbers freely.
    if (uses_mpi_ != UsesMpi(process)) return true;
    if (uses_mpi_ && IsOfLaterLaunch(process)) return false;
    const auto holder = roles_.find(RoleOf(process));
    if (holder == roles_.end()) return true;
    return !uses_mpi_ && holder->second > process.start_time;
  }

  void Add(std::span<DumpEntry> dumps) {
    const DumpEntry& process = dumps.back();
    if (job_.dumps.empty()) {
      job_.key = process.job_key;
      job_.start_time = process.start_time;
    }
    if (UsesMpi(process) && !uses_mpi_) {
      uses_mpi_ = true;
      roles_.clear();
      world_sizes_.clear();  // So far they were only the launcher's claim.
    }
    if (UsesMpi(process) == uses_mpi_) {
      const bool timed = process.death && process.death->time != 0;
      roles_[RoleOf(process)] =
          !process.death ? INT64_MAX : (timed ? process.death->time : process.time);
      if (process.death && process.mpi_phase == MpiPhase::kFinalized && process.spawn == 0) {
        model::TimeNs& first = first_finalized_.try_emplace(process.host, INT64_MAX).first->second;
        first = std::min(first, roles_[RoleOf(process)]);
      }
      world_sizes_[process.spawn] = std::max(world_sizes_[process.spawn], process.world_size);
    }
    last_seen_ = std::max({last_seen_, process.start_time, process.time});
    if (job_.id.empty()) job_.id = process.job_name.substr(0, process.job_name.find(' '));
    if (job_.launcher.empty()) job_.launcher = process.launcher;
    if (job_.run_id.empty()) job_.run_id = process.run_id;
    std::ranges::move(dumps, std::back_inserter(job_.dumps));
  }

  // Its id is still the scheduler's name, if any.
  JobEntry Finish() {
    std::map<uint32_t, int32_t> first_ranks;
    for (const auto& [spawn, size] : world_sizes_) {
      first_ranks[spawn] = job_.world_size;
      job_.world_size = std::min(job_.world_size + size, kMaxRanks);
    }
    for (DumpEntry& dump : job_.dumps) {
      if (dump.rank < 0) continue;
      // A spawned world may have ended before any of its ranks started MPI.
      const auto [world, fresh] = first_ranks.try_emplace(dump.spawn, job_.world_size);
      if (fresh) job_.world_size = std::min(job_.world_size + dump.world_size, kMaxRanks);
      dump.rank += dump.first_rank = world->second;
    }
    std::ranges::sort(job_.dumps, {}, [](const DumpEntry& dump) {
      return std::tie(dump.rank, dump.host, dump.pid, dump.time);
    });
    job_.dumps.shrink_to_fit();
    return std::move(job_);
  }

 private:
  // Launchers use their keys again. But a world has one size, and none of its ranks is through
  // MPI_Finalize before all have started.
  bool IsOfLaterLaunch(const DumpEntry& process) const {
    if (process.rank < 0 || process.launcher.empty()) return false;
    const auto size = world_sizes_.find(process.spawn);
    if (size != world_sizes_.end() && size->second > 0 && process.world_size > 0 &&
        size->second != process.world_size) {
      return true;
    }
    const auto finalized = first_finalized_.find(process.host);
    return process.launcher == "hydra" && process.spawn == 0 && process.world_size > 1 &&
           finalized != first_finalized_.end() && finalized->second < process.start_time;
  }

  // What only one process at a time can be: a rank of a world, or else a pid on a host.
  using Role = std::tuple<int32_t, std::string, int32_t>;
  static Role RoleOf(const DumpEntry& process) {
    return process.rank >= 0 ? Role{process.rank, "", static_cast<int32_t>(process.spawn)}
                             : Role{-1, process.host, process.pid};
  }

  JobEntry job_;
  bool uses_mpi_ = false;
  std::map<uint32_t, int32_t> world_sizes_;               // By spawn.
  std::map<std::string, model::TimeNs> first_finalized_;  // By host: when that rank ended.
  model::TimeNs last_seen_ = 0;
  std::map<Role, model::TimeNs> roles_;  // When each holder ended.
};

// Also drops repeats, which come from paths that overlap and from copies.
void SortByKeyAndProcess(std::vector<DumpEntry>& dumps) {
  for (DumpEntry& dump : dumps) {
    dump.rank -= std::exchange(dump.first_rank, 0);  // They may have been grouped before.
    if (!dump.job_key.empty()) continue;
    dump.job_key = fmt::format("process:{}:{}:{}", dump.host, dump.pid, dump.start_time);
  }
  const auto identity = [](const DumpEntry& dump) {
    return std::tuple_cat(std::tie(dump.job_key), ProcessOf(dump),
                          std::tie(dump.time, dump.kind, dump.reason));
  };
  std::ranges::stable_sort(dumps, {}, identity);
  const auto repeats = std::ranges::unique(dumps, {}, identity);
  dumps.erase(repeats.begin(), repeats.end());
}

std::string DigestOf(const JobEntry& job) {
  return fmt::format("{:08x}", static_cast<uint32_t>(recorder::DigestText(job.key.c_str())));
}

// An id depends on nothing but the job's key and name, unless another job would have it too.
void AssignIds(std::vector<JobEntry>& oldest_first) {
  std::map<std::string, int> names;
  for (const JobEntry& job : oldest_first) {
    ++names[job.id];
    // Beside a step of srun, an mpirun must leave the bare number to the Slurm job as a whole.
    if (const size_t dot = job.id.find('.'); dot != std::string::npos)
      ++names[job.id.substr(0, dot)];
  }
  std::map<std::string, int> uses;
  for (JobEntry& job : oldest_first) {
    if (job.id.empty()) {
      job.id = DigestOf(job);
    } else if (names[job.id] > 1) {
      job.id += "-" + DigestOf(job).substr(0, kSuffixDigits);
    }
    ++uses[job.id];
  }
  // By its start, and not by a count, which would pass to another job when an older one is removed.
  for (JobEntry& job : oldest_first) {
    if (uses[job.id] == 1) continue;
    job.id += fmt::format("-{:06x}", recorder::Mix(0, job.start_time) & 0xffffff);
  }
}

}  // namespace

bool AreOfOneProcess(const DumpEntry& a, const DumpEntry& b) {
  return ProcessOf(a) == ProcessOf(b);
}

std::vector<JobEntry> GroupIntoJobs(std::vector<DumpEntry> dumps) {
  SortByKeyAndProcess(dumps);
  std::vector<JobEntry> jobs;
  Launch launch;
  for (auto first = dumps.begin(); first != dumps.end();) {
    const auto last = std::find_if(first, dumps.end(), [&](const DumpEntry& dump) {
      return !AreOfOneProcess(dump, *first) || dump.job_key != first->job_key;
    });
    if (first != dumps.begin() && !launch.Admits(*std::prev(last))) {
      jobs.push_back(std::exchange(launch, {}).Finish());
    }
    launch.Add({first, last});
    first = last;
  }
  if (!dumps.empty()) jobs.push_back(launch.Finish());
  std::ranges::stable_sort(jobs, {}, &JobEntry::start_time);
  AssignIds(jobs);
  return jobs;
}

}  // namespace uctrace::store
