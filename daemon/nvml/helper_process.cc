#include "daemon/nvml/helper_process.h"

#include <sys/socket.h>
#include <sys/wait.h>

#include <csignal>

#include "daemon/worker/worker.h"
#include "model/text.h"
#include "os/spawn.h"
#include "store/hardware.h"

namespace uctrace::daemon {
namespace {

constexpr std::chrono::seconds kLongestPause{600};

}  // namespace

void NvmlProcess::KeepRunning() {
  if (!gone() || os::Clock::now() < next_start_) return;
  failure_.clear();
  has_counted_ = false;
  gpus_.clear();
  silent_since_ = os::Clock::now();
  if (const Status started = Start(); !started) Fail(started.error().message);
}

Status NvmlProcess::Start() {
  os::ScopedFd theirs;
  if (!os::TrySocketPair(SOCK_SEQPACKET, socket_, theirs)) {
    return os::SystemError("cannot start the NVML helper");
  }
  proto::Task user;
  user.set_uid(user_.uid);
  user.set_gid(user_.gid);
  user.mutable_groups()->Add(user_.groups.begin(), user_.groups.end());
  user.set_adopted(adopted_);
  user.set_segment("none");  // Or root's packet would be empty, which looks like a hang-up.
  const std::string packet = user.SerializeAsString();
  if (send(socket_.get(), packet.data(), packet.size(), MSG_DONTWAIT | MSG_NOSIGNAL) < 0) {
    return os::SystemError("cannot start the NVML helper");
  }
  const Result<pid_t> pid = os::Spawn({"/proc/self/exe", {"uctraced", kNvmlFlag}, theirs.get()});
  if (!pid) return pid.error();
  pid_ = *pid;
  return Ok{};
}

void NvmlProcess::Stop() {
  if (!socket_) return;
  socket_.Reset();
  if (pid_ != 0) kill(pid_, SIGKILL);
  silent_since_ = os::Clock::now();
  has_counted_ = false;
  gpus_.clear();
}

// What the helper had said is kept: an Xid may be the very cause.
void NvmlProcess::Fail(std::string why) {
  std::vector<Gpu> known = std::move(gpus_);
  Stop();
  gpus_ = std::move(known);
  failure_ = std::move(why);
  next_start_ = os::Clock::now() + pause_;
  pause_ = std::min(2 * pause_, kLongestPause);
}

void NvmlProcess::TryReap() {
  if (!socket_ && pid_ != 0 && waitpid(pid_, nullptr, WNOHANG) != 0) pid_ = 0;
}

void NvmlProcess::RequestSurvey() {
  if (!socket_) return;
  send(socket_.get(), "?", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
  if (!silent_since_) silent_since_ = os::Clock::now();
}

bool NvmlProcess::TryReceive() {
  if (!socket_) return false;
  thread_local std::vector<char> packet(kLongestPacket);
  const ssize_t size = recv(socket_.get(), packet.data(), packet.size(), MSG_DONTWAIT);
  if (size < 0 && (errno == EAGAIN || errno == EINTR)) return false;
  proto::GpuNews news;
  if (size <= 0 || !news.ParseFromArray(packet.data(), static_cast<int>(size))) {
    Fail("the process that calls NVML has died");
    return false;
  }
  silent_since_.reset();
  Take(news);
  return true;
}

void NvmlProcess::Take(const proto::GpuNews& news) {
  if (news.has_driver()) {
    if (!news.driver().has_count()) return Fail(model::Printable(news.driver().trouble()));
    has_counted_ = true;
    return gpus_.resize(std::min(news.driver().count(), kMostGpus));
  }
  model::Hardware said = store::DecodeHardware(news.gpu().state());
  if (news.gpu().index() >= gpus_.size() || said.gpus.size() != 1) return;
  Gpu& gpu = gpus_[news.gpu().index()];
  gpu.state = std::move(said.gpus.front());
  gpu.news = news.gpu();
  if (gpu.state.processes && !gpu.state.processes->empty()) {
    gpu.occupants = *gpu.state.processes;
    gpu.occupied = gpu.news.processes_time();
  }
}

}  // namespace uctrace::daemon
