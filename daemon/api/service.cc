#include "daemon/api/service.h"

#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <grpcpp/server_posix.h>

#include "daemon/api/local_calls.h"
#include "proto/daemon.grpc.pb.h"
#include "proto/local.pb.h"

namespace uctrace::daemon {
namespace {

using grpc::ServerContext;
using proto::LocalRequest;

constexpr int kLongestRequest = 16 << 10;
constexpr std::chrono::seconds kShutdownGrace{2};

grpc::StatusCode StatusCodeOf(ErrorCode code) {
  if (code == ErrorCode::kNotFound) return grpc::StatusCode::NOT_FOUND;
  if (code == ErrorCode::kRefused) return grpc::StatusCode::RESOURCE_EXHAUSTED;
  if (code == ErrorCode::kInvalid) return grpc::StatusCode::INVALID_ARGUMENT;
  return grpc::StatusCode::UNAVAILABLE;
}

}  // namespace

class Service::Impl : public proto::Daemon::Service {
 public:
  explicit Impl(LocalCalls& calls) : calls_(calls) {
    grpc::ServerBuilder builder;
    builder.SetMaxReceiveMessageSize(kLongestRequest);
    builder.RegisterService(this);
    server_ = builder.BuildAndStart();
  }
  ~Impl() override {
    calls_.Stop();
    server_->Shutdown(std::chrono::system_clock::now() + kShutdownGrace);
  }

  void Adopt(int fd) { grpc::AddInsecureChannelFromFd(server_.get(), fd); }

  grpc::Status GetInfo(ServerContext* context, const proto::InfoRequest* request,
                       proto::Info* reply) override {
    return Forward(*context, &LocalRequest::mutable_get_info, *request, *reply);
  }
  grpc::Status ListProcesses(ServerContext* context, const proto::ListRequest* request,
                             proto::Reports* reply) override {
    return Forward(*context, &LocalRequest::mutable_list_processes, *request, *reply);
  }
  grpc::Status Dump(ServerContext* context, const proto::DumpRequest* request,
                    proto::Reports* reply) override {
    return Forward(*context, &LocalRequest::mutable_dump, *request, *reply);
  }
  grpc::Status BeginRun(ServerContext* context, const proto::Run* request,
                        proto::BeginRunReply* reply) override {
    return Forward(*context, &LocalRequest::mutable_begin_run, *request, *reply);
  }
  grpc::Status EndRun(ServerContext* context, const proto::EndRunRequest* request,
                      proto::EndRunReply* reply) override {
    return Forward(*context, &LocalRequest::mutable_end_run, *request, *reply);
  }
  grpc::Status AwaitStall(ServerContext* context, const proto::AwaitStallRequest* request,
                          proto::Stall* reply) override {
    return Forward(*context, &LocalRequest::mutable_await_stall, *request, *reply);
  }
  grpc::Status AwaitVerdict(ServerContext* context, const proto::AwaitStallRequest* request,
                            proto::Verdict* reply) override {
    return Forward(*context, &LocalRequest::mutable_await_verdict, *request, *reply);
  }
  grpc::Status ListHistory(ServerContext* context, const proto::HistoryRequest* request,
                           proto::History* reply) override {
    return Forward(*context, &LocalRequest::mutable_list_history, *request, *reply);
  }

 private:
  // A call keeps its connection open, so the descriptor that gRPC names is still the caller's.
  template <typename Request>
  grpc::Status Forward(const ServerContext& context, Request* (LocalRequest::*field)(),
                       const Request& request, google::protobuf::Message& reply) {
    const std::string peer = context.peer();
    const int fd =
        peer.starts_with("fd:") ? static_cast<int>(std::strtol(&peer[3], nullptr, 10)) : -1;
    const Result<os::Peer> caller = os::PeerOf(fd);
    if (!caller) return {grpc::StatusCode::UNAUTHENTICATED, caller.error().message};
    LocalRequest call;
    *(call.*field)() = request;
    const auto answer = calls_.Answer(*caller, call, [&] { return context.IsCancelled(); });
    if (!answer) return {StatusCodeOf(answer.error().code), answer.error().message};
    if (!reply.ParseFromString(*answer)) return {grpc::StatusCode::INTERNAL, "a malformed reply"};
    return grpc::Status::OK;
  }

  LocalCalls& calls_;
  std::unique_ptr<grpc::Server> server_;
};

Service::Service(LocalCalls& calls) : calls_(calls) {}

Service::~Service() = default;

void Service::Adopt(os::ScopedFd connection) {
  if (!impl_) impl_ = std::make_unique<Impl>(calls_);
  impl_->Adopt(connection.Release());
}

}  // namespace uctrace::daemon
