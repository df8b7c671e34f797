#include "daemon/event_loop.h"

#include <fmt/core.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <sys/socket.h>

#include <array>
#include <csignal>
#include <cstring>
#include <map>
#include <span>

#include "daemon/log.h"
#include "daemon/node.h"
#include "daemon/service.h"
#include "recorder/registration.h"

namespace uctrace::daemon {
namespace {

constexpr int kEventsPerWait = 512;
constexpr int kMessagesPerTurn = 64;
constexpr int kAcceptsPerTurn = 64;
constexpr std::chrono::milliseconds kAcceptPause{100};

// What an epoll event is about. Connections and processes are numbered after these.
constexpr uint64_t kListenerKey = 0;
constexpr uint64_t kSignalKey = 1;

sigset_t StopSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGTERM, SIGINT, SIGHUP}) sigaddset(&signals, signal);
  return signals;
}

struct Connection {
  os::ScopedFd socket;
  os::Peer peer;
  bool is_agent = false;
  abi::Message message{};
  size_t received = 0;  // Of `message`.
  os::ScopedFd attached;
  std::optional<Node::Id> process;
};

class EventLoop {
 public:
  EventLoop(Node& node, Service& service, os::ScopedFd listener)
      : node_(node), service_(service), listener_(std::move(listener)) {}

  Status Run() {
    const sigset_t signals = StopSignals();
    signals_.Reset(signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK));
    if (!Watch(listener_.get(), kListenerKey) || !Watch(signals_.get(), kSignalKey)) {
      return os::SystemError("cannot wait for events");
    }
    std::array<epoll_event, kEventsPerWait> events{};
    do {
      auto wait = std::chrono::ceil<std::chrono::milliseconds>(node_.Tick());
      if (accept_again_) wait = std::min(wait, kAcceptPause);
      const int count = epoll_wait(epoll_.get(), events.data(), kEventsPerWait, wait.count());
      Handle(std::span(events).first(std::max(count, 0)), RealTime());
    } while (!node_.TryLeave());
    return Ok{};
  }

 private:
  bool Watch(int fd, uint64_t key, uint32_t flags = 0) {
    epoll_event event{EPOLLIN | flags, {.u64 = key}};
    return epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd, &event) == 0;
  }

  void Unwatch(int fd) { epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, fd, nullptr); }

  // epoll lists events in the order in which they happened, which gives the order of deaths. New
  // connections come last, so that a client which asks about a death finds it known.
  void Handle(std::span<const epoll_event> events, model::TimeNs time) {
    bool acceptable = false;
    for (const epoll_event& event : events) {
      const uint64_t key = event.data.u64;
      if (key == kListenerKey) {
        acceptable = true;
      } else if (key == kSignalKey) {
        HandleSignal();
      } else if (const auto ended = pidfds_.extract(key)) {
        node_.NoteEnded(ended.mapped().first);
      } else {
        HandleConnection(key, time);
      }
    }
    if (accept_again_ && os::Clock::now() >= *accept_again_ &&
        Watch(listener_.get(), kListenerKey)) {
      accept_again_.reset();
    }
    if (acceptable) Accept();
  }

  void HandleSignal() {
    signalfd_siginfo info{};
    if (read(signals_.get(), &info, sizeof info) != sizeof info) return;
    LogInfo(fmt::format("stopping on signal {}", info.ssi_signo));
    node_.BeginShutdown();
  }

  void Accept() {
    for (int i = 0; i < kAcceptsPerTurn; ++i) {
      os::ScopedFd socket(accept4(listener_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
      if (!socket && (errno == EMFILE || errno == ENFILE)) {
        LogWarning(os::SystemError("cannot accept a connection").message);
        Unwatch(listener_.get());
        accept_again_ = os::Clock::now() + kAcceptPause;
      }
      if (!socket) return;
      Result<os::Peer> peer = os::PeerOf(socket.get());
      // Only root can work for other users.
      if (!peer || (geteuid() != 0 && peer->user.uid != 0 && peer->user.uid != geteuid())) continue;
      const uint64_t key = next_key_++;
      if (!Watch(socket.get(), key)) continue;
      connections_[key] = {.socket = std::move(socket), .peer = std::move(*peer)};
      HandleConnection(key, RealTime());
    }
  }

  void HandleConnection(uint64_t key, model::TimeNs time) {
    const auto found = connections_.find(key);
    if (found == connections_.end()) return;
    Connection& connection = found->second;
    if (!connection.is_agent) {
      char first = 0;
      const ssize_t got = recv(connection.socket.get(), &first, 1, MSG_PEEK);
      if (got < 0 && errno == EAGAIN) return;
      if (got == 1 && first == 'P') {  // HTTP/2 begins with "PRI", an agent with "UCTR".
        Unwatch(connection.socket.get());
        service_.Adopt(std::move(connection.socket));
        connections_.erase(found);
        return;
      }
      connection.is_agent = true;
    }
    if (ReadMessages(connection)) return;
    if (connection.process) node_.NoteHangUp(*connection.process, time);
    Unwatch(connection.socket.get());
    connections_.erase(found);
  }

  // False once the connection is over.
  bool ReadMessages(Connection& connection) {
    const std::span buffer(reinterpret_cast<char*>(&connection.message), sizeof connection.message);
    for (int i = 0; i < kMessagesPerTurn; ++i) {
      const ssize_t got = os::TryReceive(connection.socket.get(),
                                         buffer.subspan(connection.received), connection.attached);
      if (got <= 0) return got < 0 && errno == EAGAIN;
      connection.received = (connection.received + got) % buffer.size();
      if (connection.received != 0) continue;
      if (const Status obeyed = Obey(connection); !obeyed) {
        LogWarning(fmt::format("refused pid {} of uid {}: {}", connection.peer.pid,
                               connection.peer.user.uid, obeyed.error().message));
        return false;
      }
    }
    return true;
  }

  Status Obey(Connection& connection) {
    const abi::Message& message = connection.message;
    os::ScopedFd attached = std::move(connection.attached);
    if (message.magic != abi::kMessageMagic) return Error{"it is neither an agent nor a client"};
    if (connection.process) {
      if (message.kind == abi::MessageKind::kDumpForError) node_.NoteError(*connection.process);
      return Ok{};
    }
    if (message.kind != abi::MessageKind::kRegister) return Error{"it has not registered"};
    if (geteuid() != 0 && connection.peer.user.uid != geteuid()) {
      return Error{"this daemon does not run as root"};
    }
    const Result<SharedSegment> segment = SegmentFromAgent(
        {message.segment_name, strnlen(message.segment_name, sizeof message.segment_name)},
        std::move(attached), connection.peer);
    if (!segment) return segment.error();
    connection.process = (*segment)->identity;
    os::ScopedFd pidfd = node_.Register(
        *segment, os::ProcessHandle::OfPeer(connection.socket.get(), connection.peer.pid));
    if (pidfd && Watch(pidfd.get(), next_key_, EPOLLONESHOT)) {
      pidfds_[next_key_++] = {*connection.process, std::move(pidfd)};
    }
    return Ok{};
  }

  Node& node_;
  Service& service_;
  os::ScopedFd listener_;
  os::ScopedFd epoll_{epoll_create1(EPOLL_CLOEXEC)};
  os::ScopedFd signals_;
  uint64_t next_key_ = kSignalKey + 1;
  std::map<uint64_t, Connection> connections_;
  std::map<uint64_t, std::pair<Node::Id, os::ScopedFd>> pidfds_;
  std::optional<os::Clock::time_point> accept_again_;  // Set while descriptors have run out.
};

}  // namespace

void BlockStopSignals() {
  const sigset_t signals = StopSignals();
  sigprocmask(SIG_BLOCK, &signals, nullptr);
}

Status Serve(const Config& config, os::ScopedFd listener) {
  Node node(config);
  Service service(node);
  return EventLoop(node, service, std::move(listener)).Run();
}

}  // namespace uctrace::daemon
