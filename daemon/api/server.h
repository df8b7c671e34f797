// The gRPC server of proto/remote.proto, with one set of certificates.
#pragma once

#include <memory>

#include "daemon/api/archive.h"
#include "daemon/api/identity.h"

namespace uctrace::daemon {

class RemoteServer {
 public:
  // Null if gRPC cannot use the certificate.
  static std::unique_ptr<RemoteServer> Start(const Trust& trust, Node& node, Admission& admission,
                                             Archive& archive);

  virtual ~RemoteServer() = default;  // Gives the calls in progress a moment to finish.

  virtual void Adopt(os::ScopedFd connection) = 0;
};

}  // namespace uctrace::daemon
