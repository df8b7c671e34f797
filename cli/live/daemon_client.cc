#include "cli/live/daemon_client.h"

#include <fmt/core.h>
#include <grpcpp/client_context.h>
#include <grpcpp/create_channel_posix.h>
#include <grpcpp/support/channel_arguments.h>

#include "os/unix_socket.h"
#include "proto/daemon.grpc.pb.h"

namespace uctrace::cli {
namespace {

using Stub = proto::Daemon::Stub;

constexpr DaemonClient::Seconds kForever{0};
constexpr DaemonClient::Seconds kListPatience{10};
// A daemon gives up on a dump well before this.
constexpr DaemonClient::Seconds kDumpPatience{300};
constexpr int kLongestReply = 256 << 20;

// Anyone can listen at an abstract address. Root may ask users' daemons, but hands them no job.
Status CheckOwner(int socket, bool for_a_job) {
  const Result<os::Peer> daemon = os::PeerOf(socket);
  if (!daemon) return daemon.error();
  const uint32_t uid = daemon->user.uid;
  if (uid == 0 || uid == geteuid() || (geteuid() == 0 && !for_a_job)) return Ok{};
  return Error{"it belongs to another user"};
}

}  // namespace

template <typename Reply, typename Request, typename Method>
Result<Reply> DaemonClient::Call(Method method, const Request& request, Seconds patience,
                                 const std::stop_token& stop) {
  const auto failed = [&](std::string_view why) {
    return Error{fmt::format("no answer from the daemon at {}: {}", address_, why)};
  };
  os::ScopedFd socket = os::TryConnect(address_);
  absent_ = !socket && (errno == ENOENT || errno == ECONNREFUSED);
  hung_ = forgot_run_ = false;
  if (!socket) return os::SystemError("no daemon at " + address_);
  if (const Status owned = CheckOwner(socket.get(), std::is_same_v<Request, proto::Run>); !owned) {
    return Error{fmt::format("cannot use the daemon at {}: {}", address_, owned.error().message)};
  }
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kLongestReply);
  Stub stub(grpc::CreateCustomInsecureChannelFromFd("uctraced", socket.Release(), arguments));
  grpc::ClientContext context;
  if (patience != kForever) context.set_deadline(std::chrono::system_clock::now() + patience);
  const std::stop_callback cancel(stop, [&] { context.TryCancel(); });
  Reply reply;
  const grpc::Status status = (stub.*method)(&context, request, &reply);
  if (status.ok()) return reply;
  hung_ = status.error_code() == grpc::StatusCode::DEADLINE_EXCEEDED;
  forgot_run_ = status.error_code() == grpc::StatusCode::NOT_FOUND;
  // A daemon that is just leaving cancels the calls that it has not begun.
  absent_ = status.error_code() == grpc::StatusCode::UNAVAILABLE ||
            status.error_code() == grpc::StatusCode::CANCELLED;
  return failed(hung_ ? fmt::format("waited {} s", patience.count()) : status.error_message());
}

Result<proto::Info> DaemonClient::GetInfo(Seconds patience) {
  return Call<proto::Info>(&Stub::GetInfo, proto::InfoRequest(), patience);
}

Result<proto::Reports> DaemonClient::List(proto::Scope scope, bool with_totals) {
  proto::ListRequest request;
  request.set_scope(scope);
  request.set_with_totals(with_totals);
  return Call<proto::Reports>(&Stub::ListProcesses, request, kListPatience);
}

Result<proto::Reports> DaemonClient::Dump(const proto::DumpRequest& request) {
  return Call<proto::Reports>(&Stub::Dump, request, kDumpPatience);
}

Result<proto::BeginRunReply> DaemonClient::BeginRun(const proto::Run& run, Seconds patience) {
  return Call<proto::BeginRunReply>(&Stub::BeginRun, run, patience);
}

Result<proto::EndRunReply> DaemonClient::EndRun(const proto::EndRunRequest& request) {
  return Call<proto::EndRunReply>(&Stub::EndRun, request, kDumpPatience);
}

Result<proto::Stall> DaemonClient::AwaitStall(const proto::AwaitStallRequest& request,
                                              const std::stop_token& stop) {
  return Call<proto::Stall>(&Stub::AwaitStall, request, kForever, stop);
}

}  // namespace uctrace::cli
