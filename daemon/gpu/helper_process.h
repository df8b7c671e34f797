// The daemon's end of one user's NVML helper, and what that has said. Nothing here waits for it.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "daemon/gpu/helper.h"
#include "model/devices.h"
#include "os/helper.h"

namespace uctrace::daemon {

class NvmlProcess {
 public:
  struct Gpu {
    model::GpuState state;
    GpuNews news;
    // The last list of processes that was not empty.
    std::vector<model::GpuProcess> occupants;
    model::TimeNs occupied = 0;
  };

  NvmlProcess(os::Credentials user, bool adopted) : user_{std::move(user), adopted} {}

  // Starts a helper if there is none, unless the last has failed of late or has not yet died.
  void KeepRunning();
  void Stop();
  void TryReap() { gone_ = helper_.TryReap(); }
  bool gone() const { return gone_; }

  void RequestSurvey();
  int socket() const { return helper_.channel().fd(); }  // -1 while none runs.
  bool TryReceive();                                     // One piece of news.

  // Why nothing more is to be expected; empty if something is.
  const std::string& failure() const { return failure_; }
  // Since when it owes an answer. If it is not running, since when its predecessor is dying.
  const std::optional<os::Clock::time_point>& silent_since() const { return silent_since_; }
  bool has_counted() const { return has_counted_; }
  const std::vector<Gpu>& gpus() const { return gpus_; }

 private:
  void Fail(std::string why);
  void Take(const NvmlNews& news);

  const os::User user_;
  os::Helper helper_;
  bool gone_ = true;
  os::Clock::time_point next_start_;
  std::chrono::seconds pause_{10};  // After the next failure.
  std::optional<os::Clock::time_point> silent_since_;
  std::string failure_;
  bool has_counted_ = false;
  std::vector<Gpu> gpus_;
};

}  // namespace uctrace::daemon
