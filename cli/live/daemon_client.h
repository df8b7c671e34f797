// Calls to one daemon. The only part of uctrace-ctl that knows gRPC.
#pragma once

#include <chrono>
#include <cstdint>
#include <stop_token>
#include <string>

#include "model/result.h"
#include "proto/daemon.pb.h"

namespace uctrace::cli {

// Each call makes a connection of its own. See proto/daemon.proto for what the calls mean.
class DaemonClient {
 public:
  using Seconds = std::chrono::seconds;

  explicit DaemonClient(std::string address) : address_(std::move(address)) {}

  const std::string& address() const { return address_; }

  // Of the last call: nothing listens at the address; something does, but gave no answer in time.
  bool absent() const { return absent_; }
  bool hung() const { return hung_; }
  // Likewise: it knows nothing of the run, as after a restart.
  bool forgot_run() const { return forgot_run_; }

  Result<proto::Info> GetInfo(Seconds patience);
  Result<proto::Reports> List(proto::Scope scope, bool with_totals = false);
  Result<proto::Reports> Dump(const proto::DumpRequest& request);
  Result<proto::BeginRunReply> BeginRun(const proto::Run& run, Seconds patience);
  Result<proto::EndRunReply> EndRun(const proto::EndRunRequest& request);
  Result<proto::Stall> AwaitStall(const proto::AwaitStallRequest& request,
                                  const std::stop_token& stop);

 private:
  template <typename Reply, typename Request, typename Method>
  Result<Reply> Call(Method method, const Request& request, Seconds patience,
                     const std::stop_token& stop = {});

  std::string address_;
  bool absent_ = false;
  bool hung_ = false;
  bool forgot_run_ = false;
};

}  // namespace uctrace::cli
