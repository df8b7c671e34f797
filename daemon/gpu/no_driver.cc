#include "daemon/gpu/driver.h"

namespace uctrace::daemon {

Result<uint32_t> CountGpus() { return Error{"uctrace was built without nvml.h"}; }

void WatchGpus(uint32_t /*count*/, bool /*discreet*/) {}

void RequestSurveys() {}

}  // namespace uctrace::daemon
