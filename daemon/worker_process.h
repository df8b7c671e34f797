// The daemon's end of a worker (daemon/worker/worker.h), which serves one user and then ends.
#pragma once

#include "daemon/segment.h"
#include "model/event.h"
#include "proto/worker.pb.h"

namespace uctrace::daemon {

class WorkerProcess {
 public:
  struct Answer {
    proto::Reply reply;  // Without a report, its stage is the one in which the worker failed.
    Error failure;
    bool hung = false;
  };

  WorkerProcess() = default;
  WorkerProcess(const WorkerProcess&) = delete;
  WorkerProcess& operator=(const WorkerProcess&) = delete;
  ~WorkerProcess() { Stop(); }

  // `work_path_timeout` is for a work path that has a fallback. 0 gives it as long as any other.
  Answer Ask(const proto::Task& task, const Segment& segment, model::DurationNs work_path_timeout);

 private:
  Status Start(const os::Credentials& user);
  int Stop(os::Clock::duration grace = std::chrono::seconds(1));  // Returns its wait status.

  os::ScopedFd socket_;
  pid_t pid_ = 0;
  os::Credentials user_;
};

}  // namespace uctrace::daemon
