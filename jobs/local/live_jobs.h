// The recorded processes on this node that have no last dump yet, whichever daemon has them.
#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <vector>

#include "jobs/local/daemon_client.h"
#include "store/store.h"

namespace uctrace::jobs {

// "rank 3", or "pid 4711" for a process that has no rank.
std::string NameOf(const model::Report& report);

// Whether both name one directory, which need not exist.
bool IsSameWorkPath(const std::filesystem::path& a, const std::filesystem::path& b);

// Notes what went wrong in these reports, each thing once. Returns how many have an error.
size_t NoteTrouble(const model::Reports& reports);

struct LiveProcess {
  model::Report report;
  std::string job_id;  // Empty if its segment cannot be read.
  std::string daemon;  // The address of the one to ask about it.
  bool watched = true;
  std::string node;  // As the user named it, if it was asked over TCP. Then there is no `daemon`.
};

class LiveJobs {
 public:
  // Asks every daemon. If /dev/shm has segments that none of them watches, it starts a private one
  // to read those. With a work path, it keeps only the processes whose dumps go there.
  static LiveJobs Find(const std::filesystem::path& work_path = {});
  // Only the watched processes, with Report::totals.
  static LiveJobs FindWithTotals();

  // Other nodes' processes. One that is known already is passed over.
  void Add(std::vector<LiveProcess> processes);
  void KeepOnly(uint32_t uid);

  bool complete() const { return complete_; }  // Every daemon has answered.
  const std::vector<LiveProcess>& processes() const { return processes_; }  // By job and rank.
  const store::Catalog& catalog() const { return catalog_; }
  // Where the node's daemon puts this user's dumps, and where the processes want theirs.
  std::vector<std::filesystem::path> WorkPaths() const;

  std::vector<LiveProcess> ProcessesOf(const store::JobEntry& job) const;

 private:
  void Ask(const DaemonClient& daemon, model::Scope scope);
  void AskAboutWatched();
  void AskAboutUnwatched();
  void GroupIntoJobs();

  bool with_totals_ = false;
  bool complete_ = true;
  std::vector<LiveProcess> processes_;
  std::set<std::string> segments_;
  store::Catalog catalog_;
  std::vector<std::filesystem::path> daemon_paths_;
};

// Has whole jobs dumped, or with `singly` just these processes. `work_path` may be empty.
model::Reports DumpProcesses(const std::vector<LiveProcess>& processes, bool singly,
                             const std::filesystem::path& work_path);

}  // namespace uctrace::jobs
