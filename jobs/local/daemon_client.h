// Calls to one daemon of this node. They need no thread.
#pragma once

#include <chrono>
#include <stop_token>
#include <string>

#include "model/job_row.h"
#include "model/requests.h"
#include "model/result.h"

namespace uctrace::jobs {

// Each call makes a connection of its own. See proto/daemon.proto for what the calls mean. An
// error's code is kGone if nothing listens or the daemon is leaving, kTimeout if it gave no answer
// in time, and kNotFound if it knows nothing of the run, as after a restart.
class DaemonClient {
 public:
  using Seconds = std::chrono::seconds;

  explicit DaemonClient(std::string address) : address_(std::move(address)) {}

  const std::string& address() const { return address_; }

  Result<model::DaemonInfo> GetInfo(Seconds timeout) const;
  Result<model::Reports> List(model::Scope scope, bool with_totals = false) const;
  Result<model::Reports> Dump(const model::DumpRequest& request) const;
  Status BeginRun(const model::RunBegin& run, Seconds timeout) const;
  Result<model::RunOutcome> EndRun(const model::RunEnd& end) const;
  Result<model::Stall> AwaitStall(const std::string& run_id, uint64_t after,
                                  const std::stop_token& stop) const;
  Result<model::Verdict> AwaitVerdict(const std::string& run_id, uint64_t after) const;
  Result<model::JobRows> ListHistory(const model::JobFilter& filter) const;

 private:
  std::string address_;
};

}  // namespace uctrace::jobs
