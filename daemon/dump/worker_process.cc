#include "daemon/dump/worker_process.h"

#include <fcntl.h>

#include <algorithm>

#include "daemon/dump/worker.h"
#include "recorder/abi.h"

namespace uctrace::daemon {
namespace {

constexpr std::chrono::nanoseconds kLongestStage = std::chrono::seconds(60);
constexpr uint64_t kSlowestBytesPerSecond = 20 << 20;

}  // namespace

WorkerProcess::Answer WorkerProcess::Ask(const Task& task, const Segment& segment, int root,
                                         model::DurationNs work_path_timeout) {
  Answer answer;
  if (!helper_ || user_ != segment.User()) {
    user_ = segment.User();
    Result<os::Helper> started = os::Helper::Start({kWorkerRole, user_});
    helper_ = started ? std::move(*started) : os::Helper();
    if (!started) return {.failure = started.error()};
  }
  if (const Status done = Converse(task, segment, root, work_path_timeout, answer.reply); !done) {
    answer.failure = helper_.StopAfter(done.error());
    answer.failure.message.insert(0, "the process that writes the dump ");
  }
  return answer;
}

Status WorkerProcess::Converse(const Task& task, const Segment& segment, int root,
                               model::DurationNs work_path_timeout, Reply& reply) {
  const std::chrono::seconds for_size(std::min(segment.Bytes(), abi::kMaxSegmentBytes) /
                                      kSlowestBytesPerSecond);
  os::Channel& channel = helper_.channel();
  const os::Deadline to_send = os::Deadline::In(kLongestStage);
  // Our own descriptor holds our claim. If we are killed, only a last dump is worth keeping that.
  const os::ScopedFd unclaimed =
      task.death ? os::ScopedFd() : os::Reopen(segment.fd.get(), O_RDONLY | O_NONBLOCK);
  Status sent = channel.Send(Pack(task), to_send, (unclaimed ? unclaimed : segment.fd).get());
  if (sent && task.has_root) sent = channel.Send("", to_send, root);
  while (sent && reply.stage != Reply::Stage::kDone) {
    const bool hurried = reply.stage == Reply::Stage::kOwnPath && work_path_timeout != 0;
    const std::chrono::nanoseconds timeout =
        (hurried ? std::chrono::nanoseconds(work_path_timeout) : kLongestStage) + for_size;
    const Result<std::string> message = channel.Receive(kLongestMessage, os::Deadline::In(timeout));
    if (!message) return message.error();
    std::optional<Reply> next = UnpackReply(*message);
    if (!next || next->stage <= reply.stage || next->stage > Reply::Stage::kDone) {
      return Error{"gave an answer that makes no sense"};
    }
    reply = std::move(*next);
  }
  return sent;
}

}  // namespace uctrace::daemon
