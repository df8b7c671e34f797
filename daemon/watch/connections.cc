#include "daemon/watch/connections.h"

#include <fmt/core.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include <thread>

#include "daemon/host/log.h"
#include "daemon/host/metrics.h"
#include "recorder/reader/segment_file.h"

namespace uctrace::daemon {
namespace {

constexpr int kMessagesPerTurn = 64;
constexpr std::chrono::milliseconds kClientCheckInterval{100};

void Refuse(Metric metric, const os::Peer& peer, const Error& why) {
  Count(metric);
  LogRefusal(peer.user.uid,
             fmt::format("refused pid {} of uid {}: {}", peer.pid, peer.user.uid, why.message));
}

// Closing a file waits for its file system, or for a socket's peer, which the sender may control.
void CloseAside(os::ScopedFd foreign, Admission::Ticket ticket) {
  const int fd = foreign.Release();
  try {
    std::thread([fd, ticket = std::move(ticket)] { close(fd); }).detach();
  } catch (const std::system_error&) {
    close(fd);
  }
}

}  // namespace

std::optional<uint64_t> Connections::TryPoll(int fd, uint32_t flags) {
  epoll_event event{EPOLLIN | flags, {.u64 = next_key_}};
  if (epoll_ctl(epoll_, EPOLL_CTL_ADD, fd, &event) != 0) return std::nullopt;
  return next_key_++;
}

// Closing does not end the polling of a descriptor that systemd also holds.
void Connections::Close(uint64_t key) {
  epoll_ctl(epoll_, EPOLL_CTL_DEL, connections_.at(key).socket.get(), nullptr);
  connections_.erase(key);
}

void Connections::Add(os::ScopedFd socket) {
  Result<os::Peer> peer = os::PeerOf(socket.get());
  // Only root can work for other users.
  if (!peer || (geteuid() != 0 && peer->user.uid != 0 && peer->user.uid != geteuid())) return;
  ForgetClosedClients();
  const Result<Admission::Ticket> ticket = admission_.Take(peer->user.uid, Resource::kDescriptors);
  if (!ticket) return Refuse(Metric::kRefusedConnections, *peer, ticket.error());
  const std::optional<uint64_t> key = TryPoll(socket.get());
  if (!key) return;
  connections_[*key] = {std::move(socket), std::move(*peer), *ticket};
  Handle(*key, RealTime());
}

void Connections::Restore(KeptProcess process) {
  Result<os::Peer> peer = os::PeerOf(process.connection.get());
  const Result<SharedSegment> segment =
      peer ? SegmentFromAgent(process.segment_name, std::move(process.segment), *peer)
           : SegmentWithoutConnection(process.segment_name, std::move(process.segment));
  const Status watched = segment
                             ? Watch({.segment = *segment,
                                      .handle = HandleOfKept(**segment, std::move(process.pidfd)),
                                      .connection = process.connection.get(),
                                      .kept_as = process.key})
                             : segment.error();
  if (!watched) {
    LogWarning(
        fmt::format("cannot take over {}: {}", process.segment_name, watched.error().message));
    return StopKeeping(process.key);
  }
  const std::optional<uint64_t> key = peer ? TryPoll(process.connection.get()) : std::nullopt;
  if (!key) return;
  connections_[*key] = {.socket = std::move(process.connection),
                        .peer = *peer,
                        .ticket = admission_.TakeAnyway(peer->user.uid, Resource::kDescriptors),
                        .is_agent = true,
                        .reader = AgentReader(/*registered=*/true),
                        .process = (*segment)->identity};
}

Status Connections::Watch(Arrival arrival) {
  const Node::Id id = arrival.segment->identity;
  Result<os::ScopedFd> pidfd = node_.Watch(std::move(arrival));
  if (!pidfd) return pidfd.error();
  if (const auto key = TryPoll(pidfd->get(), EPOLLONESHOT)) pidfds_[*key] = {id, std::move(*pidfd)};
  return Ok{};
}

void Connections::Handle(uint64_t key, model::TimeNs time) {
  if (const auto ended = pidfds_.extract(key)) {
    epoll_ctl(epoll_, EPOLL_CTL_DEL, ended.mapped().second.get(), nullptr);
    return node_.NoteEnded(ended.mapped().first);
  }
  const auto found = connections_.find(key);
  if (found == connections_.end()) return;
  Connection& connection = found->second;
  if (!connection.is_agent) {
    char first = 0;
    const ssize_t got = recv(connection.socket.get(), &first, 1, MSG_PEEK);
    if (got < 0 && errno == EAGAIN) return;
    // HTTP/2 begins with "PRI", and an agent with "UCTR".
    if (got == 1 && (first == 'P' || first == os::Channel::kFirstByte)) {
      HandOver(connection, /*speaks_grpc=*/first == 'P');
      connections_.erase(found);
      return;
    }
    connection.is_agent = true;
  }
  const Result<bool> open = ReadMessages(connection);
  if (open && *open) return;
  if (!open) Refuse(Metric::kRefusedRegistrations, connection.peer, open.error());
  if (connection.process) node_.NoteHangUp(*connection.process, time);
  Close(key);
}

void Connections::HandOver(Connection& connection, bool speaks_grpc) {
  const int fd = connection.socket.get();
  epoll_ctl(epoll_, EPOLL_CTL_DEL, fd, nullptr);
  if (!speaks_grpc) {
    return calls_.Serve(std::move(connection.socket), connection.peer, connection.ticket);
  }
  clients_[fd] = {os::InodeOfSocket(fd), connection.ticket};
  service_.Adopt(std::move(connection.socket));
}

void Connections::ForgetClosedClients() {
  const os::Clock::time_point now = os::Clock::now();
  if (now < clients_checked_ + kClientCheckInterval) return;
  clients_checked_ = now;
  calls_.ForgetFinished();
  std::erase_if(clients_, [](const auto& client) {
    return os::InodeOfSocket(client.first) != client.second.inode;
  });
}

Result<bool> Connections::ReadMessages(Connection& connection) {
  for (int i = 0; i < kMessagesPerTurn; ++i) {
    os::ScopedFd attached;
    const ssize_t got = os::TryReceive(connection.socket.get(), connection.reader.Room(), attached);
    if (got <= 0) return got < 0 && errno == EAGAIN;
    if (attached && !recorder::IsRegularFileOnTmpfs(attached.get())) {
      CloseAside(std::move(attached), connection.ticket);
      return Error{"not a uctrace segment: not a file on tmpfs"};
    }
    if (attached) connection.attached = std::move(attached);
    const Result<AgentRequest> request = connection.reader.Advance(got);
    const Status obeyed = request ? Obey(*request, connection) : request.error();
    if (!obeyed) return obeyed.error();
  }
  return true;
}

Status Connections::Obey(const AgentRequest& request, Connection& connection) {
  if (request.kind == AgentRequest::Kind::kDumpForError) node_.NoteError(*connection.process);
  if (request.kind == AgentRequest::Kind::kDumpForApplication) {
    node_.NoteDumpRequest(*connection.process);
  }
  if (request.kind == AgentRequest::Kind::kUsesGpu) node_.NoteGpu(*connection.process);
  if (request.kind != AgentRequest::Kind::kRegister) return Ok{};
  const os::Peer& peer = connection.peer;
  if (geteuid() != 0 && peer.user.uid != geteuid())
    return Error{"this daemon does not run as root"};
  const Result<SharedSegment> segment =
      SegmentFromAgent(request.segment_name, std::move(connection.attached), peer);
  if (!segment) return segment.error();
  Status watched = Watch({.segment = *segment,
                          .handle = os::ProcessHandle::OfPeer(connection.socket.get(), peer.pid),
                          .connection = connection.socket.get()});
  if (watched) connection.process = (*segment)->identity;
  return watched;
}

}  // namespace uctrace::daemon
