#include "jobs/local/daemon_client.h"

#include <sys/socket.h>

#include <thread>

#include "os/channel.h"
#include "os/unix_socket.h"
#include "proto/convert.h"
#include "proto/local.pb.h"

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

template <typename Reply>
Result<Reply> Call(const std::string& address, const LocalRequest& request,
                   DaemonClient::Seconds timeout, const std::stop_token& stop = {}) {
  const os::Deadline deadline = os::Deadline::In(timeout);
  for (;; std::this_thread::sleep_for(kBusyPause)) {
    const Result<std::string> answer = CallOnce(address, request, deadline, stop);
    if (Reply reply; answer && reply.ParseFromString(*answer)) return reply;
    if (answer) return Error{"the reply of the daemon at " + address + " makes no sense"};
    if (answer.error().code != ErrorCode::kBusy || stop.stop_requested()) return answer.error();
    if (os::Clock::now() >= deadline.time)
      return Error{answer.error().message, ErrorCode::kTimeout};
  }
}

}  // namespace

Result<model::DaemonInfo> DaemonClient::GetInfo(Seconds timeout) const {
  LocalRequest call;
  call.mutable_get_info();
  const auto info = Call<proto::Info>(address_, call, timeout);
  if (!info) return info.error();
  return model::DaemonInfo{info->version(), info->pid(), info->work_path(), info->is_private()};
}

Result<model::Reports> DaemonClient::List(model::Scope scope, bool with_totals) const {
  LocalRequest call;
  call.mutable_list_processes()->set_scope(static_cast<proto::Scope>(scope));
  call.mutable_list_processes()->set_with_totals(with_totals);
  return proto::ToModel(Call<proto::Reports>(address_, call, kListTimeout));
}

Result<model::Reports> DaemonClient::Dump(const model::DumpRequest& request) const {
  LocalRequest call;
  *call.mutable_dump() = proto::FromModel(request);
  return proto::ToModel(Call<proto::Reports>(address_, call, kDumpTimeout));
}

Status DaemonClient::BeginRun(const model::RunBegin& run, Seconds timeout) const {
  LocalRequest call;
  proto::Run& request = *call.mutable_begin_run();
  request.set_id(run.id);
  request.set_rank(run.rank);
  request.set_save_orphans(run.save_orphans);
  request.set_wants_verdicts(run.wants_verdicts);
  const auto reply = Call<proto::BeginRunReply>(address_, call, timeout);
  return reply ? Status(Ok{}) : reply.error();
}

Result<model::RunOutcome> DaemonClient::EndRun(const model::RunEnd& end) const {
  LocalRequest call;
  proto::EndRunRequest& request = *call.mutable_end_run();
  request.mutable_run()->set_id(end.id);
  request.set_child_pid(end.child_pid);
  request.set_wait_status(end.wait_status);
  request.set_interrupted(end.interrupted);
  const auto reply = Call<proto::EndRunReply>(address_, call, kDumpTimeout);
  if (!reply) return reply.error();
  return model::RunOutcome{reply->summarize(), proto::ToModel(reply->ended()),
                           proto::ToModel(reply->living())};
}

Result<model::Stall> DaemonClient::AwaitStall(const std::string& run_id, uint64_t after,
                                              const std::stop_token& stop) const {
  LocalRequest call;
  call.mutable_await_stall()->set_run_id(run_id);
  call.mutable_await_stall()->set_after(after);
  const auto stall = Call<proto::Stall>(address_, call, kForever, stop);
  if (!stall) return stall.error();
  return model::Stall{stall->number(), proto::ToModel(stall->reports())};
}

Result<model::Verdict> DaemonClient::AwaitVerdict(const std::string& run_id, uint64_t after) const {
  LocalRequest call;
  call.mutable_await_verdict()->set_run_id(run_id);
  call.mutable_await_verdict()->set_after(after);
  const auto verdict = Call<proto::Verdict>(address_, call, kForever);
  if (!verdict) return verdict.error();
  return model::Verdict{verdict->number(), verdict->job(), verdict->name(), verdict->json()};
}

Result<model::JobRows> DaemonClient::ListHistory(const model::JobFilter& filter) const {
  return proto::ReadHistory(filter, [&](const proto::HistoryRequest& request) {
    LocalRequest call;
    *call.mutable_list_history() = request;
    return Call<proto::History>(address_, call, kListTimeout);
  });
}

}  // namespace uctrace::jobs
