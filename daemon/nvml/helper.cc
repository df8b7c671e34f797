#include "daemon/nvml/helper.h"

#include <sys/prctl.h>
#include <sys/socket.h>

#include <thread>

#include "daemon/nvml/driver.h"
#include "daemon/worker/worker.h"
#include "os/spawn.h"
#include "os/unix_socket.h"

namespace uctrace::daemon {
namespace {

void TellOfDriver(const Result<uint32_t>& count) {
  proto::GpuNews news;
  if (count) {
    news.mutable_driver()->set_count(*count);
  } else {
    news.mutable_driver()->set_trouble(count.error().message);
  }
  Tell(news);
}

void StartDriver(bool discreet) {
  const Result<uint32_t> count = CountGpus();
  TellOfDriver(count);
  if (count) WatchGpus(*count, discreet);
}

}  // namespace

void Tell(const proto::GpuNews& news) { os::TrySend(os::kPassedFd, news.SerializeAsString(), -1); }

int RunNvmlHelper() {
  prctl(PR_SET_NAME, "uctraced-nvml");
  std::string packet(kLongestPacket, '\0');
  const auto receive = [&] { return recv(os::kPassedFd, packet.data(), packet.size(), 0); };
  const ssize_t size = receive();
  proto::Task user;
  if (size <= 0 || !user.ParseFromArray(packet.data(), static_cast<int>(size))) return 1;
  const bool discreet = user.uid() != geteuid();
  if (const Status changed = BecomeOwner(user); changed) {
    std::thread(StartDriver, discreet).detach();
  } else {
    TellOfDriver(changed.error());
  }
  while (receive() > 0) RequestSurveys();
  _exit(0);  // Neither nvmlShutdown nor a destructor may wait for a thread that is stuck.
}

}  // namespace uctrace::daemon
