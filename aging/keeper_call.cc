#include "aging/keeper_call.h"

#include <sys/socket.h>
#include <sys/wait.h>

#include <array>

#include "aging/aging.h"
#include "model/text.h"
#include "os/spawn.h"

namespace uctrace::aging {
namespace {

constexpr std::chrono::milliseconds kCancelInterval{200};

Result<std::string> Converse(int socket, const wire::Order& order,
                             std::chrono::milliseconds patience,
                             const std::function<bool()>& cancelled) {
  const os::Clock::time_point deadline = os::Clock::now() + patience;
  const timeval limit{std::chrono::ceil<std::chrono::seconds>(patience).count(), 1};
  setsockopt(socket, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
  if (!os::TrySend(socket, order.SerializeAsString(), -1)) {
    return os::SystemError("its keeper takes no order");
  }
  shutdown(socket, SHUT_WR);
  std::string reply;
  std::array<char, 4096> buffer{};
  while (os::Clock::now() < deadline) {
    if (cancelled && cancelled()) return Error{"it was cut short"};
    if (!os::WaitReadable(socket, std::min(deadline, os::Clock::now() + kCancelInterval))) continue;
    const ssize_t got = recv(socket, buffer.data(), buffer.size(), MSG_DONTWAIT);
    if (got < 0 && (errno == EINTR || errno == EAGAIN)) continue;
    if (got <= 0) return reply;
    reply.append(buffer.data(), got);
    if (reply.size() > kLongestAccount) return Error{"its keeper's answer is too long"};
  }
  return Error{"its keeper did not finish in " +
               model::DurationText(std::chrono::nanoseconds(patience).count())};
}

}  // namespace

Result<wire::Account> CallKeeper(const std::string& program, const wire::Order& order,
                                 std::chrono::milliseconds patience,
                                 const std::function<bool()>& cancelled) {
  os::ScopedFd ours;
  os::ScopedFd theirs;
  if (!os::TrySocketPair(SOCK_STREAM, ours, theirs)) {
    return os::SystemError("cannot start a keeper");
  }
  const Result<pid_t> keeper = os::Spawn({program, {"uctraced", kKeeperFlag}, theirs.get()});
  theirs.Reset();
  if (!keeper) return keeper.error();
  const Result<std::string> reply = Converse(ours.get(), order, patience, cancelled);
  const int status = os::Reap(*keeper, os::Clock::now() + (reply ? patience : 0 * patience));
  if (!reply) return reply.error();
  if (WIFSIGNALED(status)) {
    return Error{"its keeper was killed by " + model::SignalName(WTERMSIG(status))};
  }
  wire::Account account;
  if (status != 0 || !account.ParseFromString(*reply) || !account.whole()) {
    return Error{"its keeper failed"};
  }
  return account;
}

}  // namespace uctrace::aging
