#include "daemon/dump/worker.h"

#include "daemon/dump/dump.h"
#include "daemon/host/oom_offer.h"
#include "os/helper.h"
#include "symbols/elf_file.h"

namespace uctrace::daemon {
namespace {

void AnnounceStage(Reply::Stage stage) { os::TellParent(Pack(Reply{stage})); }

}  // namespace

std::optional<Task> ReceiveTask(os::ScopedFd& segment) {
  segment.Reset();
  const Result<std::string> message = os::ParentChannel().Receive(kLongestMessage, {}, &segment);
  return message ? UnpackTask(*message) : std::nullopt;
}

int RunWorker() {
  OfferToOomKiller();
  symbols::Resolver& resolver =
      *new symbols::Resolver;  // Freeing it would keep the daemon waiting.
  os::ScopedFd segment;
  while (const std::optional<Task> received = ReceiveTask(segment)) {
    const Task& task = *received;
    os::ScopedFd root;
    if (task.has_root && !os::ParentChannel().Receive(0, {}, &root)) break;
    symbols::LookFirstBelow(root.get());
    Reply reply{Reply::Stage::kDone,
                {.pid = task.pid, .segment = task.segment, .death = task.death}};
    WriteDump(task, segment.get(), resolver, AnnounceStage, reply);
    segment.Reset();
    root.Reset();
    if (!os::TellParent(Pack(reply))) break;
  }
  return 0;
}

}  // namespace uctrace::daemon
