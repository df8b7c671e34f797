// Calls to one daemon of this node. They need no thread.
#pragma once

#include <chrono>
#include <stop_token>
#include <string>

#include "model/result.h"
#include "proto/worker.pb.h"

namespace uctrace::jobs {

// Each call makes a connection of its own. See proto/daemon.proto for what the calls mean. An
// error's code is kGone if nothing listens or the daemon is leaving, kTimeout if it gave no answer
// in time, and kNotFound if it knows nothing of the run, as after a restart.
class DaemonClient {
 public:
  using Seconds = std::chrono::seconds;

  explicit DaemonClient(std::string address) : address_(std::move(address)) {}

  const std::string& address() const { return address_; }

  Result<proto::Info> GetInfo(Seconds timeout) const;
  Result<proto::Reports> List(proto::Scope scope, bool with_totals = false) const;
  Result<proto::Reports> Dump(const proto::DumpRequest& request) const;
  Result<proto::BeginRunReply> BeginRun(const proto::Run& run, Seconds timeout) const;
  Result<proto::EndRunReply> EndRun(const proto::EndRunRequest& request) const;
  Result<proto::Stall> AwaitStall(const proto::AwaitStallRequest& request,
                                  const std::stop_token& stop) const;

 private:
  template <typename Reply>
  Result<Reply> Call(const proto::LocalRequest& request, Seconds timeout,
                     const std::stop_token& stop = {}) const;

  std::string address_;
};

}  // namespace uctrace::jobs
