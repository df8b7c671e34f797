#include "daemon/gpu/helper.h"

#include <thread>

#include "daemon/gpu/driver.h"
#include "os/helper.h"

namespace uctrace::daemon {
namespace {

void TellOfDriver(const Result<uint32_t>& count) {
  Tell(count ? NvmlNews{.count = *count} : NvmlNews{.trouble = count.error().message});
}

void StartDriver(bool discreet) {
  const Result<uint32_t> count = CountGpus();
  TellOfDriver(count);
  if (count) WatchGpus(*count, discreet);
}

}  // namespace

int RunNvmlHelper() {
  if (const Status changed = os::BecomeHelpersUser(); changed) {
    std::thread(StartDriver, /*discreet=*/os::HasChangedUser()).detach();
  } else {
    TellOfDriver(changed.error());
  }
  while (os::ParentChannel().Receive(0)) RequestSurveys();
  return 0;
}

}  // namespace uctrace::daemon
