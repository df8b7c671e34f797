// The daemon's end of one user's NVML helper, and what that has said. Nothing here waits for it.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "daemon/nvml/helper.h"
#include "model/devices.h"
#include "os/unix_socket.h"

namespace uctrace::daemon {

class NvmlProcess {
 public:
  struct Gpu {
    model::GpuState state;
    proto::GpuNews::Gpu news;
    // The last list of processes that was not empty.
    std::vector<model::GpuProcess> occupants;
    model::TimeNs occupied = 0;
  };

  NvmlProcess(os::Credentials user, bool adopted) : user_(std::move(user)), adopted_(adopted) {}
  NvmlProcess(const NvmlProcess&) = delete;
  NvmlProcess& operator=(const NvmlProcess&) = delete;
  ~NvmlProcess() { Stop(); }

  // Starts a helper if there is none, unless the last has failed of late or has not yet died.
  void KeepRunning();
  void Stop();
  void TryReap();
  bool gone() const { return pid_ == 0; }

  void RequestSurvey();
  int socket() const { return socket_.get(); }  // -1 while none runs.
  bool TryReceive();                            // One piece of news.

  // Why nothing more is to be expected; empty if something is.
  const std::string& failure() const { return failure_; }
  // Since when it owes an answer. If it is not running, since when its predecessor is dying.
  const std::optional<os::Clock::time_point>& silent_since() const { return silent_since_; }
  bool has_counted() const { return has_counted_; }
  const std::vector<Gpu>& gpus() const { return gpus_; }

 private:
  Status Start();
  void Fail(std::string why);
  void Take(const proto::GpuNews& news);

  const os::Credentials user_;
  const bool adopted_;  // As in Segment.
  os::ScopedFd socket_;
  pid_t pid_ = 0;
  os::Clock::time_point next_start_;
  std::chrono::seconds pause_{10};  // After the next failure.
  std::optional<os::Clock::time_point> silent_since_;
  std::string failure_;
  bool has_counted_ = false;
  std::vector<Gpu> gpus_;
};

}  // namespace uctrace::daemon
