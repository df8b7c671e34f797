#include "daemon/api/remote_access.h"

#include "daemon/host/log.h"

namespace uctrace::daemon {

Status RemoteAccess::Apply(const config::Remote& settings) {
  if (settings.listen.empty()) {
    listener_.reset();
    Replace(nullptr);
    address_.clear();
    trust_ = {};
    archive_.DismissIdleReaders(/*all=*/true);
    return Ok{};
  }
  const Result<Trust> trust = Trust::Load(settings);
  if (!trust) return trust.error();
  if (*trust != trust_) {
    std::unique_ptr<RemoteServer> server = RemoteServer::Start(*trust, node_, admission_, archive_);
    if (!server) return Error{"TLS cannot use the certificate " + settings.tls_cert};
    Replace(std::move(server));
    trust_ = *trust;
  }
  if (settings.listen == address_) return Ok{};
  const TcpListener::Handlers handlers{[this](os::ScopedFd connection) {
                                         const std::lock_guard lock(mutex_);
                                         server_->Adopt(std::move(connection));
                                       },
                                       [this] { archive_.DismissIdleReaders(/*all=*/false); }};
  // The new address may have the old port. If it is of no use, TCP is off: the old one may have
  // been changed because it was open to too many.
  listener_.reset();
  address_.clear();
  Result<std::unique_ptr<TcpListener>> listener = TcpListener::Start(settings.listen, handlers);
  if (!listener) return listener.error();
  listener_ = std::move(*listener);
  address_ = settings.listen;
  LogInfo("serving other hosts at " + listener_->address());
  return Ok{};
}

void RemoteAccess::Replace(std::unique_ptr<RemoteServer> server) {
  {
    const std::lock_guard lock(mutex_);
    server.swap(server_);
  }
  retiring_.remove_if([](const std::future<void>& retired) {
    return retired.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  });
  if (!server) return;
  retiring_.push_back(
      std::async(std::launch::async, [old = std::move(server)]() mutable { old.reset(); }));
}

}  // namespace uctrace::daemon
