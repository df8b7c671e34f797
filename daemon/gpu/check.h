// uctraced --check-gpus: what dumps on this node would say of its GPUs.
#pragma once

#include <string>

#include "model/result.h"

namespace uctrace::daemon {

// A line for each GPU, or one that says why there is none. Fails if there are GPUs of which dumps
// would lack the state or the Xid errors.
Result<std::string> CheckGpus();

}  // namespace uctrace::daemon
