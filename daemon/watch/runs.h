// The commands that `uctrace-ctl run` has started, and what became of their processes.
#pragma once

#include <cstdint>
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "daemon/watch/admission.h"
#include "model/requests.h"
#include "os/process_handle.h"
#include "os/unix_socket.h"

namespace uctrace::daemon {

struct Run {
  struct Caller {
    os::ProcessHandle handle;
    Admission::Ticket ticket;
  };

  uint32_t uid = 0;
  std::string id;
  // Those whose command still runs, by pid: one around a launcher, one per rank inside it.
  std::multimap<int32_t, Caller> callers;
  int ending = 0;  // Callers that wait for their dumps.
  bool has_first_rank = false;
  bool summarized = false;
  bool wants_verdicts = false;
  std::deque<model::Report> ended;  // The latest.
  model::Stall stall;               // The latest.

  // Whether a process of this user, with this UCTRACE_RUN_ID, is one of the run's.
  bool Covers(uint32_t process_uid, const std::string& run_id) const;
  void DropDeadCallers();
};

class Runs {
 public:
  void Begin(const os::Peer& caller, const model::RunBegin& request, Admission::Ticket ticket);
  std::shared_ptr<Run> Find(uint32_t uid, const std::string& id) const;  // Null if there is none.

  bool IsUnderWay(uint32_t uid, const std::string& id) const;
  // Whether a run does that such a process belongs to.
  bool WantVerdicts(uint32_t process_uid, const std::string& run_id) const;

  void NoteEnded(const model::Report& report);
  void NoteStall(const model::Reports& reports);

  // Forgets the runs whose callers have all ended or been killed.
  void Prune();
  bool empty() const { return runs_.empty(); }

 private:
  std::list<std::shared_ptr<Run>> runs_;
};

}  // namespace uctrace::daemon
