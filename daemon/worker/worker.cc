#include "daemon/worker/worker.h"

#include <sys/prctl.h>

#include <csignal>
#include <vector>

#include "daemon/oom_offer.h"
#include "daemon/worker/dump.h"
#include "os/credentials.h"
#include "os/spawn.h"
#include "os/unix_socket.h"

namespace uctrace::daemon {
namespace {

bool Send(const proto::Reply& reply) {
  return os::TrySend(os::kPassedFd, reply.SerializeAsString(), -1);
}

void AnnounceStage(proto::Reply::Stage stage) {
  proto::Reply reply;
  reply.set_stage(stage);
  Send(reply);
}

}  // namespace

Status BecomeOwner(const proto::Task& task) {
  if (geteuid() == task.uid()) return Ok{};
  return os::BecomeUser(
      task.adopted()
          ? os::LookUpUser(task.uid(), task.gid())
          : os::Credentials{task.uid(), task.gid(), {task.groups().begin(), task.groups().end()}});
}

std::optional<proto::Task> ReceiveTask(os::ScopedFd& segment) {
  segment.Reset();
  if (!os::WaitReadable(os::kPassedFd, os::Clock::time_point::max())) return std::nullopt;
  std::vector<char> packet(kLongestPacket);
  const ssize_t size = os::TryReceive(os::kPassedFd, packet, segment);
  proto::Task task;
  if (size <= 0 || !task.ParseFromArray(packet.data(), static_cast<int>(size))) return std::nullopt;
  return task;
}

int RunWorker() {
  prctl(PR_SET_NAME, "uctraced-worker");
  std::signal(SIGXFSZ, SIG_IGN);  // Under `ulimit -f`, a write then fails and says why.
  OfferToOomKiller();
  symbols::Resolver resolver;
  os::ScopedFd segment;
  while (const std::optional<proto::Task> received = ReceiveTask(segment)) {
    const proto::Task& task = *received;
    proto::Reply reply;
    proto::Report& report = *reply.mutable_report();
    report.set_pid(task.pid());
    report.set_segment(task.segment());
    if (task.has_death()) *report.mutable_death() = task.death();
    if (const Status changed = BecomeOwner(task); changed) {
      WriteDump(task, segment.get(), resolver, AnnounceStage, reply);
    } else {
      reply.set_outcome(proto::Reply::UNWRITABLE);
      report.set_error(changed.error().message);
    }
    segment.Reset();
    if (!Send(reply)) break;
  }
  _exit(0);  // Freeing the debug information would only keep the daemon waiting.
}

}  // namespace uctrace::daemon
