#include "daemon/api/local_calls.h"

#include <poll.h>

#include "daemon/dump/describe.h"
#include "daemon/host/log.h"
#include "daemon/host/metrics.h"
#include "daemon/host/work_path.h"
#include "proto/convert.h"
#include "proto/local.pb.h"

namespace uctrace::daemon {
namespace {

using proto::LocalRequest;

constexpr size_t kLongestChannelRequest = 16 << 10;
constexpr std::chrono::seconds kLongestTransfer{10};
constexpr char kNoSuchRun[] = "no such run";

Error Refused(const os::Peer& caller, const Error& why) {
  Count(Metric::kRefusedCalls);
  LogRefusal(caller.user.uid,
             "refused a call of uid " + std::to_string(caller.user.uid) + ": " + why.message);
  return {why.message, ErrorCode::kRefused};
}

Result<std::string> Serialize(const std::optional<model::RunOutcome>& outcome) {
  if (!outcome) return Error{kNoSuchRun, ErrorCode::kNotFound};
  proto::EndRunReply reply;
  reply.set_summarize(outcome->summarize);
  proto::Add(outcome->ended, *reply.mutable_ended());
  proto::Add(outcome->living, *reply.mutable_living());
  return reply.SerializeAsString();
}

Result<std::string> Serialize(const std::optional<model::Stall>& stall) {
  if (!stall) return Error{kNoSuchRun, ErrorCode::kNotFound};
  proto::Stall reply;
  reply.set_number(stall->number);
  proto::Add(stall->reports, *reply.mutable_reports());
  return reply.SerializeAsString();
}

Result<std::string> Serialize(const std::optional<model::Verdict>& verdict) {
  if (!verdict) return Error{kNoSuchRun, ErrorCode::kNotFound};
  proto::Verdict reply;
  reply.set_number(verdict->number);
  reply.set_job(verdict->job);
  reply.set_name(verdict->name);
  reply.set_json(verdict->json);
  return reply.SerializeAsString();
}

void Respond(const os::Channel& channel, Result<std::string> answer, const os::Deadline& deadline) {
  proto::LocalReply reply;
  if (answer) {
    reply.set_answer(std::move(*answer));
  } else {
    reply.set_error(answer.error().message);
    reply.set_error_code(static_cast<uint32_t>(answer.error().code));
  }
  std::ignore = channel.Send(reply.SerializeAsString(), deadline);
}

}  // namespace

Result<std::string> LocalCalls::BeginRun(const os::Peer& caller, const model::RunBegin& run) {
  if (run.id.empty()) return Error{"the run has no id", ErrorCode::kInvalid};
  const auto ticket = admission_.Take(caller.user.uid, Resource::kDescriptors);
  if (!ticket) return Refused(caller, ticket.error());
  // It may be the caller's work path. If this fails, a dump will say so.
  std::ignore = MakeUserFolder(*node_.config(), caller.user);
  if (!node_.BeginRun(caller, run, *ticket))
    return Error{"the daemon is stopping", ErrorCode::kGone};
  return std::string();
}

Result<std::string> LocalCalls::Answer(const os::Peer& caller, const LocalRequest& request,
                                       const Node::Cancelled& cancelled) {
  const uint32_t uid = caller.user.uid;
  const auto ticket = admission_.Take(uid, Resource::kCalls);
  if (!ticket) return Refused(caller, ticket.error());
  switch (request.call_case()) {
    case LocalRequest::kGetInfo:
      return proto::FromModel(InfoFor(uid, *node_.config())).SerializeAsString();
    case LocalRequest::kListProcesses: {
      const proto::ListRequest& list = request.list_processes();
      return proto::FromModel(
                 node_.List(uid, proto::ToModel(list.scope()), list.with_totals(), cancelled))
          .SerializeAsString();
    }
    case LocalRequest::kDump:
      if (const std::string& path = request.dump().work_path(); !path.empty() && path[0] != '/') {
        return Error{"work_path is not an absolute path", ErrorCode::kInvalid};
      }
      return proto::FromModel(node_.Dump(uid, proto::ToModel(request.dump()))).SerializeAsString();
    case LocalRequest::kBeginRun: {
      const proto::Run& run = request.begin_run();
      return BeginRun(caller, {run.id(), run.rank(), run.save_orphans(), run.wants_verdicts()});
    }
    case LocalRequest::kEndRun: {
      const proto::EndRunRequest& end = request.end_run();
      return Serialize(node_.EndRun(
          caller, {end.run().id(), end.child_pid(), end.wait_status(), end.interrupted()},
          cancelled));
    }
    case LocalRequest::kAwaitStall:
      return Serialize(node_.AwaitStall(uid, request.await_stall().run_id(),
                                        request.await_stall().after(),
                                        [&] { return stopping_ || cancelled(); }));
    case LocalRequest::kAwaitVerdict:
      return Serialize(node_.AwaitVerdict(uid, request.await_verdict().run_id(),
                                          request.await_verdict().after(),
                                          [&] { return stopping_ || cancelled(); }));
    case LocalRequest::kListHistory: {
      const proto::HistoryRequest& list = request.list_history();
      const Result<model::JobPage> page =
          node_.history().Page(uid, proto::ToModel(list), list.page());
      if (!page) return page.error();
      return proto::FromModel(*page).SerializeAsString();
    }
    default:
      return Error{"this daemon has no such call", ErrorCode::kInvalid};
  }
}

void LocalCalls::Converse(os::Channel& channel, const os::Peer& caller) {
  const auto soon = [this] {
    return os::Deadline::In(kLongestTransfer, [this] { return stopping_.load(); });
  };
  const Result<std::string> message = channel.Receive(kLongestChannelRequest, soon());
  LocalRequest request;
  if (!message || !request.ParseFromString(*message)) return;
  const auto hung_up = [&] {
    return static_cast<bool>(os::Await(channel.fd(), POLLRDHUP, os::Deadline::Now()));
  };
  Result<std::string> answer = Answer(caller, request, hung_up);
  Respond(channel, std::move(answer), soon());
}

void LocalCalls::Serve(os::ScopedFd connection, const os::Peer& caller, Admission::Ticket ticket) {
  ForgetFinished();
  auto channel = std::make_shared<os::Channel>(std::move(connection));
  Call& call = calls_.emplace_back();
  try {
    call.thread = std::jthread([this, &call, channel, caller, ticket = std::move(ticket)] {
      Converse(*channel, caller);
      call.finished = true;
    });
  } catch (const std::system_error&) {
    calls_.pop_back();
    Respond(*channel, Error{"it cannot start a thread", ErrorCode::kBusy}, os::Deadline::Now());
  }
}

void LocalCalls::ForgetFinished() {
  calls_.remove_if([](const Call& call) { return call.finished.load(); });
}

}  // namespace uctrace::daemon
