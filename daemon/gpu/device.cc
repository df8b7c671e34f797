#include "daemon/gpu/device.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <thread>

#include "daemon/watch/death_watch.h"
#include "model/gpu_match.h"

namespace uctrace::daemon {
namespace {

using namespace std::chrono_literals;

// Time for the job's other ranks to ask too, and for an Xid that has ended one to arrive.
constexpr auto kGathering = 50ms;
// Between surveys it only lists the processes, with pauses that double.
constexpr auto kFirstPause = 1s;
constexpr auto kLongestPause = 16s;
// A GPU stays the user's for a while after their last process has gone, for that one's dump.
constexpr auto kOwnershipGrace = 2 * kLongestPause;
constexpr unsigned kWaitMs = 600'000;
constexpr auto kPauseAfterFailure = 1s;
constexpr size_t kMostErrors = 32;
constexpr model::DurationNs kSameBurst = 1'000'000'000;  // One fault may raise an Xid per warp.
constexpr unsigned kUsualProcesses = 16;
constexpr size_t kMostProcesses = 128;

// Not by the owner of its directory: that is root while it exits, which takes long with a GPU.
bool IsOwn(const model::GpuProcess& process) {
  const auto status = os::TryReadFile(fmt::format("/proc/{}/status", process.pid));
  return status && status->find(fmt::format("\nUid:\t{}\t", geteuid())) != std::string::npos;
}

}  // namespace

NvmlDevice::NvmlDevice(const Nvml& nvml, uint32_t index, bool discreet)
    : nvml_(nvml), discreet_(discreet), state_{.index = static_cast<int32_t>(index)} {
  news_.index = index;
  std::thread([this] { Serve(); }).detach();
}

void NvmlDevice::RequestSurvey() {
  const Lock lock(mutex_);
  survey_due_ = true;
  requested_.notify_one();
}

void NvmlDevice::Publish() {
  model::GpuState shown = foreign_ ? IdentityOf(state_) : state_;
  if (foreign_) {
    shown.processes = state_.processes;
    shown.trouble = "its state is withheld, since only other users' processes were seen on it";
  }
  Tell({news_, std::move(shown)});
}

// The daemon hears of each call beforehand, and so keeps all that was learned before a hang.
template <typename Function, typename... Arguments>
nvmlReturn_t NvmlDevice::Call(Lock& lock, const NvmlFunction<Function>& function,
                              Arguments... arguments) {
  news_.call = function.name;
  news_.call_steady = SteadyNs(os::Clock::now());
  Publish();
  lock.unlock();
  const nvmlReturn_t status = function(arguments...);
  lock.lock();
  news_.call.clear();
  state_.lost |= status == NVML_ERROR_GPU_IS_LOST;
  return status;
}

template <typename Function, typename... Arguments>
bool NvmlDevice::Query(Lock& lock, const NvmlFunction<Function>& function, Arguments... arguments) {
  if (state_.lost) return false;
  const nvmlReturn_t status = Call(lock, function, arguments...);
  NoteFailure(function.name, status);
  return status == NVML_SUCCESS;
}

void NvmlDevice::NoteFailure(const char* function, nvmlReturn_t status) {
  if (status == NVML_SUCCESS || state_.trouble.find(function) != std::string::npos) return;
  state_.trouble += (state_.trouble.empty() ? "" : "; ") + nvml_.FailureText(function, status);
}

bool NvmlDevice::Identify(Lock& lock) {
  nvmlDevice_t device = nullptr;
  if (!Query(lock, nvml_.handle, news_.index, &device)) return false;
  device_ = device;
  if (nvmlPciInfo_t pci{}; Query(lock, nvml_.pci, device_, &pci)) {
    state_.pci = fmt::format("{:04x}:{:02x}:{:02x}.0", pci.domain, pci.bus, pci.device);
  }
  char text[NVML_DEVICE_UUID_V2_BUFFER_SIZE + 1] = {};
  if (Query(lock, nvml_.uuid, device_, text, sizeof text - 1)) state_.uuid = text;
  if (Query(lock, nvml_.name, device_, text, sizeof text - 1)) state_.name = text;
  StartListening(lock);
  return true;
}

void NvmlDevice::StartListening(Lock& lock) {
  nvmlEventSet_t events = nullptr;
  if (const nvmlReturn_t made = Call(lock, nvml_.create_set, &events); made != NVML_SUCCESS) {
    news_.deafness = nvml_.FailureText(nvml_.create_set.name, made);
    return;
  }
  const nvmlReturn_t registered =
      Call(lock, nvml_.register_events, device_, nvmlEventTypeXidCriticalError, events);
  if (registered != NVML_SUCCESS) {
    news_.deafness = nvml_.FailureText(nvml_.register_events.name, registered);
    return;
  }
  news_.listening_since = RealTime();
  std::thread([this, events] { Listen(events); }).detach();
}

void NvmlDevice::Listen(nvmlEventSet_t events) {
  for (;;) {
    nvmlEventData_t event{};
    const nvmlReturn_t status = nvml_.wait(events, &event, kWaitMs);
    if (status == NVML_ERROR_TIMEOUT) continue;
    Lock lock(mutex_);
    if (status != NVML_SUCCESS) {
      // Even "GPU is lost" may be about another GPU. A survey tells.
      news_.deafness = nvml_.FailureText(nvml_.wait.name, status);
    } else if (event.eventType == nvmlEventTypeXidCriticalError) {
      NoteXid(event.eventData);
    }
    Publish();
    lock.unlock();
    if (status != NVML_SUCCESS) std::this_thread::sleep_for(kPauseAfterFailure);
  }
}

void NvmlDevice::NoteXid(uint64_t xid) {
  std::vector<model::GpuError>& errors = state_.errors;
  const model::TimeNs now = RealTime();
  const auto is_echo = [&](const model::GpuError& error) {
    return error.xid == xid && now - error.time < kSameBurst;
  };
  if (std::ranges::any_of(errors, is_echo)) return;
  if (errors.size() == kMostErrors) {
    // One that keeps coming must not push out the one that began it all.
    const auto repeat =
        std::ranges::find(errors.rbegin(), errors.rend(), xid, &model::GpuError::xid);
    errors.erase(repeat != errors.rend() ? std::prev(repeat.base()) : errors.begin());
  }
  errors.push_back({xid, now});
}

nvmlReturn_t NvmlDevice::ListProcesses(Lock& lock) {
  const model::TimeNs time = RealTime();
  std::vector<nvmlProcessInfo_t> found;
  unsigned count = 0;
  nvmlReturn_t status = NVML_ERROR_INSUFFICIENT_SIZE;
  for (int attempt = 0; attempt < 3 && status == NVML_ERROR_INSUFFICIENT_SIZE; ++attempt) {
    found.resize(count += kUsualProcesses);
    status = Call(lock, nvml_.processes, device_, &count, found.data());
  }
  if (status != NVML_SUCCESS) return status;
  found.resize(std::min({found.size(), size_t{count}, kMostProcesses}));
  std::vector<model::GpuProcess>& processes = state_.processes.emplace();
  for (const nvmlProcessInfo_t& info : found) {
    model::GpuProcess& process = processes.emplace_back();
    process.pid = static_cast<int32_t>(info.pid);
    if (info.usedGpuMemory != static_cast<unsigned long long>(NVML_VALUE_NOT_AVAILABLE)) {
      process.memory = info.usedGpuMemory;
    }
  }
  if (discreet_) HideOthers(processes);
  news_.processes_time = time;
  return status;
}

void NvmlDevice::HideOthers(std::vector<model::GpuProcess>& processes) {
  const os::Clock::time_point now = os::Clock::now();
  const bool has_others = std::erase_if(processes, std::not_fn(IsOwn)) > 0;
  if (!processes.empty()) last_own_use_ = now;
  if (has_others) processes.emplace_back();
  if (foreign_) state_.errors.clear();
  foreign_ = has_others && (!last_own_use_ || now - *last_own_use_ > kOwnershipGrace);
}

void NvmlDevice::Survey(Lock& lock) {
  news_.survey_steady = SteadyNs(os::Clock::now());
  news_.survey_finished = false;
  model::GpuState fresh = IdentityOf(state_);
  fresh.lost = false;
  fresh.errors = std::move(state_.errors);
  state_ = std::move(fresh);
  if (device_ != nullptr || Identify(lock)) {
    NoteFailure(nvml_.processes.name, ListProcesses(lock));
    unsigned long long number = 0;
    if (Query(lock, nvml_.ecc, device_, NVML_MEMORY_ERROR_TYPE_UNCORRECTED, NVML_VOLATILE_ECC,
              &number)) {
      state_.uncorrected_ecc = number;
    }
    if (Query(lock, nvml_.ecc, device_, NVML_MEMORY_ERROR_TYPE_CORRECTED, NVML_VOLATILE_ECC,
              &number)) {
      state_.corrected_ecc = number;
    }
    if (nvmlMemory_t memory{}; Query(lock, nvml_.memory, device_, &memory)) {
      state_.memory_used = memory.used;
      state_.memory_total = memory.total;
    }
    if (nvmlUtilization_t rates{}; Query(lock, nvml_.utilisation, device_, &rates)) {
      state_.utilisation = rates.gpu;
    }
    if (Query(lock, nvml_.throttling, device_, &number)) state_.throttling = number;
  }
  news_.survey_finished = true;
}

void NvmlDevice::Serve() {
  Lock lock(mutex_);
  for (std::chrono::seconds pause = kFirstPause;;) {
    if (std::exchange(survey_due_, false)) {
      Survey(lock);
      pause = kFirstPause;
    } else {
      if (device_ != nullptr) ListProcesses(lock);
      pause = std::min(2 * pause, kLongestPause);
    }
    Publish();
    if (!requested_.wait_for(lock, pause, [&] { return survey_due_; })) continue;
    lock.unlock();
    std::this_thread::sleep_for(kGathering);
    lock.lock();
  }
}

}  // namespace uctrace::daemon
