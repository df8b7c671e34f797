#include "daemon/dump/worker.h"

#include "daemon/dump/dump.h"
#include "daemon/host/oom_offer.h"
#include "os/helper.h"
#include "symbols/elf_file.h"

namespace uctrace::daemon {
namespace {

void AnnounceStage(proto::Reply::Stage stage) {
  proto::Reply reply;
  reply.set_stage(stage);
  os::TellParent(reply.SerializeAsString());
}

}  // namespace

std::optional<proto::Task> ReceiveTask(os::ScopedFd& segment) {
  segment.Reset();
  const Result<std::string> message = os::ParentChannel().Receive(kLongestMessage, {}, &segment);
  proto::Task task;
  if (!message || !task.ParseFromString(*message)) return std::nullopt;
  return task;
}

int RunWorker() {
  OfferToOomKiller();
  symbols::Resolver& resolver =
      *new symbols::Resolver;  // Freeing it would keep the daemon waiting.
  os::ScopedFd segment;
  while (const std::optional<proto::Task> received = ReceiveTask(segment)) {
    const proto::Task& task = *received;
    os::ScopedFd root;
    if (task.has_root() && !os::ParentChannel().Receive(0, {}, &root)) break;
    symbols::LookFirstBelow(root.get());
    proto::Reply reply;
    proto::Report& report = *reply.mutable_report();
    report.set_pid(task.pid());
    report.set_segment(task.segment());
    if (task.has_death()) *report.mutable_death() = task.death();
    WriteDump(task, segment.get(), resolver, AnnounceStage, reply);
    segment.Reset();
    root.Reset();
    if (!os::TellParent(reply.SerializeAsString())) break;
  }
  return 0;
}

}  // namespace uctrace::daemon
