#include "jobs/local/daemon_client.h"

#include <sys/socket.h>

#include <thread>

#include "os/channel.h"
#include "os/unix_socket.h"

namespace uctrace::jobs {
namespace {

using proto::LocalRequest;

constexpr DaemonClient::Seconds kForever = std::chrono::years(100);
constexpr DaemonClient::Seconds kListTimeout{10};
// A daemon gives up on a dump well before this.
constexpr DaemonClient::Seconds kDumpTimeout{300};
constexpr std::chrono::milliseconds kBusyPause{50};
constexpr size_t kLongestReply = 256 << 20;

// Anyone can listen at an abstract address. Root may ask users' daemons, but hands them no job.
Status CheckOwner(int socket, bool for_a_job) {
  const Result<os::Peer> daemon = os::PeerOf(socket);
  if (!daemon) return daemon.error();
  const uint32_t uid = daemon->user.uid;
  if (uid == 0 || uid == geteuid() || (geteuid() == 0 && !for_a_job)) return Ok{};
  return Error{"it belongs to another user"};
}

Result<std::string> CallOnce(const std::string& address, const LocalRequest& request,
                             const os::Deadline& deadline, const std::stop_token& stop) {
  os::Channel channel(os::TryConnect(address));
  if (!channel) {
    const int cause = errno;
    Error error = os::SystemError("no daemon at " + address, cause);
    if (cause == ENOENT || cause == ECONNREFUSED) error.code = ErrorCode::kGone;
    if (cause == EAGAIN) error.code = ErrorCode::kBusy;
    return error;
  }
  if (const Status owned = CheckOwner(channel.fd(), request.has_begin_run()); !owned) {
    return Within("cannot use the daemon at " + address, owned.error());
  }
  const std::stop_callback cancel(stop, [&] { shutdown(channel.fd(), SHUT_RDWR); });
  // A daemon that refuses the call may have answered and closed already.
  std::ignore = channel.Send(request.SerializeAsString(), deadline);
  const Result<std::string> message = channel.Receive(kLongestReply, deadline);
  proto::LocalReply reply;
  const std::string failure = "no answer from the daemon at " + address;
  if (!message) return Error{failure + ": it " + message.error().message, message.error().code};
  if (!reply.ParseFromString(*message)) return Error{failure + ": its reply makes no sense"};
  if (reply.error().empty()) return std::move(*reply.mutable_answer());
  return Within(failure, {reply.error(), static_cast<ErrorCode>(reply.error_code())});
}

}  // namespace

template <typename Reply>
Result<Reply> DaemonClient::Call(const LocalRequest& request, Seconds timeout,
                                 const std::stop_token& stop) const {
  const os::Deadline deadline = os::Deadline::In(timeout);
  for (;; std::this_thread::sleep_for(kBusyPause)) {
    const Result<std::string> answer = CallOnce(address_, request, deadline, stop);
    if (Reply reply; answer && reply.ParseFromString(*answer)) return reply;
    if (answer) return Error{"the reply of the daemon at " + address_ + " makes no sense"};
    if (answer.error().code != ErrorCode::kBusy || stop.stop_requested()) return answer.error();
    if (os::Clock::now() >= deadline.time)
      return Error{answer.error().message, ErrorCode::kTimeout};
  }
}

Result<proto::Info> DaemonClient::GetInfo(Seconds timeout) const {
  LocalRequest call;
  call.mutable_get_info();
  return Call<proto::Info>(call, timeout);
}

Result<proto::Reports> DaemonClient::List(proto::Scope scope, bool with_totals) const {
  LocalRequest call;
  call.mutable_list_processes()->set_scope(scope);
  call.mutable_list_processes()->set_with_totals(with_totals);
  return Call<proto::Reports>(call, kListTimeout);
}

Result<proto::Reports> DaemonClient::Dump(const proto::DumpRequest& request) const {
  LocalRequest call;
  *call.mutable_dump() = request;
  return Call<proto::Reports>(call, kDumpTimeout);
}

Result<proto::BeginRunReply> DaemonClient::BeginRun(const proto::Run& run, Seconds timeout) const {
  LocalRequest call;
  *call.mutable_begin_run() = run;
  return Call<proto::BeginRunReply>(call, timeout);
}

Result<proto::EndRunReply> DaemonClient::EndRun(const proto::EndRunRequest& request) const {
  LocalRequest call;
  *call.mutable_end_run() = request;
  return Call<proto::EndRunReply>(call, kDumpTimeout);
}

Result<proto::Stall> DaemonClient::AwaitStall(const proto::AwaitStallRequest& request,
                                              const std::stop_token& stop) const {
  LocalRequest call;
  *call.mutable_await_stall() = request;
  return Call<proto::Stall>(call, kForever, stop);
}

}  // namespace uctrace::jobs
