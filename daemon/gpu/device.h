// One GPU in the NVML helper. It has two threads of its own, so that when a call hangs, the other
// GPUs still answer and its own Xid errors are still heard.
#pragma once

#include <condition_variable>
#include <mutex>

#include "daemon/gpu/helper.h"
#include "daemon/gpu/library.h"
#include "model/devices.h"

namespace uctrace::daemon {

// Never destroyed: its threads may be stuck.
class NvmlDevice {
 public:
  // A node's service runs outside the cgroup that may confine a job to its own GPUs. So `discreet`
  // withholds other users' processes, and the state of a GPU that only they use.
  NvmlDevice(const Nvml& nvml, uint32_t index, bool discreet);

  // Requests that come while it is busy share one survey.
  void RequestSurvey();

 private:
  using Lock = std::unique_lock<std::mutex>;

  void Serve();
  void Listen(nvmlEventSet_t events);

  // The rest need `lock` held, and Call lets go of it meanwhile.
  template <typename Function, typename... Arguments>
  nvmlReturn_t Call(Lock& lock, const NvmlFunction<Function>& function, Arguments... arguments);
  template <typename Function, typename... Arguments>
  bool Query(Lock& lock, const NvmlFunction<Function>& function, Arguments... arguments);
  void NoteFailure(const char* function, nvmlReturn_t status);
  bool Identify(Lock& lock);
  void StartListening(Lock& lock);
  void Survey(Lock& lock);
  nvmlReturn_t ListProcesses(Lock& lock);
  void HideOthers(std::vector<model::GpuProcess>& processes);
  void NoteXid(uint64_t xid);
  void Publish();

  const Nvml& nvml_;
  const bool discreet_;
  std::mutex mutex_;
  std::condition_variable requested_;
  bool survey_due_ = true;
  nvmlDevice_t device_ = nullptr;
  model::GpuState state_;
  GpuNews news_;
  std::optional<os::Clock::time_point> last_own_use_;
  bool foreign_ = false;
};

}  // namespace uctrace::daemon
