#include "daemon/service.h"

#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <grpcpp/server_posix.h>

#include <atomic>
#include <cstdlib>
#include <tuple>

#include "daemon/describe.h"
#include "daemon/log.h"
#include "daemon/metrics.h"
#include "daemon/node.h"
#include "daemon/work_path.h"
#include "proto/daemon.grpc.pb.h"

namespace uctrace::daemon {
namespace {

using grpc::ServerContext;

constexpr int kLongestRequest = 16 << 10;
constexpr std::chrono::seconds kShutdownGrace{2};

grpc::Status UnknownRun() { return {grpc::StatusCode::NOT_FOUND, "no such run"}; }

grpc::Status Refused(const os::Peer& caller, const Error& why) {
  Count(Metric::kRefusedCalls);
  LogRefusal(caller.user.uid,
             "refused a call of uid " + std::to_string(caller.user.uid) + ": " + why.message);
  return {grpc::StatusCode::RESOURCE_EXHAUSTED, why.message};
}

}  // namespace

class Service::Impl : public proto::Daemon::Service {
 public:
  Impl(Node& node, Admission& admission) : node_(node), admission_(admission) {
    grpc::ServerBuilder builder;
    builder.SetMaxReceiveMessageSize(kLongestRequest);
    builder.RegisterService(this);
    server_ = builder.BuildAndStart();
  }

  ~Impl() override {
    stopping_ = true;
    server_->Shutdown(std::chrono::system_clock::now() + kShutdownGrace);
  }

  void Adopt(int fd) { grpc::AddInsecureChannelFromFd(server_.get(), fd); }

  grpc::Status GetInfo(ServerContext* context, const proto::InfoRequest* /*request*/,
                       proto::Info* reply) override {
    return AsCaller(context, [&](const os::Peer& caller) {
      *reply = InfoFor(caller.user.uid, *node_.config());
      return grpc::Status::OK;
    });
  }

  grpc::Status ListProcesses(ServerContext* context, const proto::ListRequest* request,
                             proto::Reports* reply) override {
    return AsCaller(context, [&](const os::Peer& caller) {
      *reply = node_.List(caller.user.uid, *request, [&] { return context->IsCancelled(); });
      return grpc::Status::OK;
    });
  }

  grpc::Status Dump(ServerContext* context, const proto::DumpRequest* request,
                    proto::Reports* reply) override {
    if (!request->work_path().empty() && !request->work_path().starts_with('/')) {
      return {grpc::StatusCode::INVALID_ARGUMENT, "work_path is not an absolute path"};
    }
    return AsCaller(context, [&](const os::Peer& caller) {
      *reply = node_.Dump(caller.user.uid, *request);
      return grpc::Status::OK;
    });
  }

  grpc::Status BeginRun(ServerContext* context, const proto::Run* request,
                        proto::BeginRunReply* /*reply*/) override {
    if (request->id().empty()) return {grpc::StatusCode::INVALID_ARGUMENT, "the run has no id"};
    return AsCaller(context, [&](const os::Peer& caller) -> grpc::Status {
      const auto ticket = admission_.Take(caller.user.uid, Resource::kDescriptors);
      if (!ticket) return Refused(caller, ticket.error());
      // It may be the caller's work path. If this fails, a dump will say so.
      std::ignore = MakeUserFolder(*node_.config(), caller.user);
      if (!node_.BeginRun(caller, *request, *ticket)) {
        return {grpc::StatusCode::UNAVAILABLE, "the daemon is stopping"};
      }
      return grpc::Status::OK;
    });
  }

  grpc::Status EndRun(ServerContext* context, const proto::EndRunRequest* request,
                      proto::EndRunReply* reply) override {
    return AsCaller(context, [&](const os::Peer& caller) {
      auto answer = node_.EndRun(caller, *request, [&] { return context->IsCancelled(); });
      if (!answer) return UnknownRun();
      *reply = std::move(*answer);
      return grpc::Status::OK;
    });
  }

  grpc::Status AwaitStall(ServerContext* context, const proto::AwaitStallRequest* request,
                          proto::Stall* reply) override {
    return AsCaller(context, [&](const os::Peer& caller) {
      auto stall = node_.AwaitStall(caller.user.uid, *request,
                                    [&] { return stopping_ || context->IsCancelled(); });
      if (!stall) return UnknownRun();
      *reply = std::move(*stall);
      return grpc::Status::OK;
    });
  }

 private:
  // A call keeps its connection open, so the descriptor that gRPC names is still the caller's.
  grpc::Status AsCaller(ServerContext* context,
                        const std::function<grpc::Status(const os::Peer&)>& handler) {
    const std::string peer = context->peer();
    const int fd =
        peer.starts_with("fd:") ? static_cast<int>(std::strtol(&peer[3], nullptr, 10)) : -1;
    const Result<os::Peer> caller = os::PeerOf(fd);
    if (!caller) return {grpc::StatusCode::UNAUTHENTICATED, caller.error().message};
    const auto ticket = admission_.Take(caller->user.uid, Resource::kCalls);
    return ticket ? handler(*caller) : Refused(*caller, ticket.error());
  }

  Node& node_;
  Admission& admission_;
  std::atomic<bool> stopping_{false};
  std::unique_ptr<grpc::Server> server_;
};

Service::Service(Node& node, Admission& admission)
    : impl_(std::make_unique<Impl>(node, admission)) {}
Service::~Service() = default;

void Service::Adopt(os::ScopedFd connection) { impl_->Adopt(connection.Release()); }

}  // namespace uctrace::daemon
