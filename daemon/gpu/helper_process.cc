#include "daemon/gpu/helper_process.h"

#include "daemon/dump/worker.h"

namespace uctrace::daemon {
namespace {

constexpr std::chrono::seconds kLongestRestartPause{600};

}  // namespace

void NvmlProcess::KeepRunning() {
  if (!gone() || os::Clock::now() < next_start_) return;
  failure_.clear();
  has_counted_ = false;
  gpus_.clear();
  silent_since_ = os::Clock::now();
  Result<os::Helper> started = os::Helper::Start({kNvmlRole, user_});
  if (!started) return Fail(started.error().message);
  helper_ = std::move(*started);
  gone_ = false;
}

void NvmlProcess::Stop() {
  if (!helper_) return;
  helper_.Kill();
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
  pause_ = std::min(2 * pause_, kLongestRestartPause);
}

void NvmlProcess::RequestSurvey() {
  if (!helper_) return;
  std::ignore = helper_.channel().Send("", os::Deadline::Now());  // Else one is asked for already.
  if (!silent_since_) silent_since_ = os::Clock::now();
}

bool NvmlProcess::TryReceive() {
  if (!helper_) return false;
  const auto message = helper_.channel().Receive(kLongestMessage, os::Deadline::Now());
  if (!message && message.error().code == ErrorCode::kTimeout) return false;
  const std::optional<NvmlNews> news = message ? UnpackNews(*message) : std::nullopt;
  if (!news) {
    Fail("the process that calls NVML has died");
    return false;
  }
  silent_since_.reset();
  Take(*news);
  return true;
}

void NvmlProcess::Take(const NvmlNews& news) {
  if (!news.gpu) {
    if (!news.count) return Fail(news.trouble);
    has_counted_ = true;
    return gpus_.resize(std::min(*news.count, kMostGpus));
  }
  if (news.gpu->index >= gpus_.size()) return;
  Gpu& gpu = gpus_[news.gpu->index];
  gpu.state = news.state;
  gpu.news = *news.gpu;
  if (gpu.state.processes && !gpu.state.processes->empty()) {
    gpu.occupants = *gpu.state.processes;
    gpu.occupied = gpu.news.processes_time;
  }
}

}  // namespace uctrace::daemon
