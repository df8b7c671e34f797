#include "daemon/worker/worker.h"

#include <grp.h>
#include <sys/prctl.h>

#include <csignal>
#include <vector>

#include "daemon/worker/dump.h"
#include "os/spawn.h"
#include "os/unix_socket.h"

namespace uctrace::daemon {
namespace {

Status BecomeOwner(const proto::Task& task) {
  if (geteuid() == task.uid()) return Ok{};
  const std::vector<gid_t> groups(task.groups().begin(), task.groups().end());
  if (setgroups(groups.size(), groups.data()) != 0 ||
      setresgid(task.gid(), task.gid(), task.gid()) != 0 ||
      setresuid(task.uid(), task.uid(), task.uid()) != 0) {
    return os::SystemError("cannot become user " + std::to_string(task.uid()));
  }
  return Ok{};
}

}  // namespace

int RunWorker() {
  prctl(PR_SET_NAME, "uctraced-worker");
  std::signal(SIGXFSZ, SIG_IGN);  // Under `ulimit -f`, a write then fails and says why.
  symbols::Resolver resolver;
  std::vector<char> packet(kLongestPacket);
  while (os::WaitReadable(os::kPassedFd, os::Clock::time_point::max())) {
    os::ScopedFd segment;
    const ssize_t size = os::TryReceive(os::kPassedFd, packet, segment);
    proto::Task task;
    if (size <= 0 || !task.ParseFromArray(packet.data(), static_cast<int>(size))) break;
    proto::Report report;
    report.set_pid(task.pid());
    report.set_segment(task.segment());
    if (task.has_death()) *report.mutable_death() = task.death();
    Status done = BecomeOwner(task);
    if (done) done = WriteDump(task, segment.get(), resolver, report);
    if (!done) report.set_error(done.error().message);
    segment.Reset();
    if (!os::TrySend(os::kPassedFd, report.SerializeAsString(), -1)) break;
  }
  _exit(0);  // Freeing the debug information would only keep the daemon waiting.
}

}  // namespace uctrace::daemon
