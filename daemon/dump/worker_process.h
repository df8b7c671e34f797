// The daemon's end of a worker (daemon/dump/worker.h), which serves one user and then ends.
#pragma once

#include "daemon/dump/task.h"
#include "daemon/watch/segment.h"
#include "model/event.h"
#include "os/helper.h"

namespace uctrace::daemon {

class WorkerProcess {
 public:
  struct Answer {
    Reply reply;  // Unless it is kDone, the worker has failed in its stage.
    Error failure;
  };

  // `work_path_timeout` is for a work path that has a fallback. 0 gives it as long as any other.
  // `root` is the process's root directory, if the task says that it has one.
  Answer Ask(const Task& task, const Segment& segment, int root,
             model::DurationNs work_path_timeout);

 private:
  Status Converse(const Task& task, const Segment& segment, int root,
                  model::DurationNs work_path_timeout, Reply& reply);

  os::Helper helper_;
  os::User user_;
};

}  // namespace uctrace::daemon
