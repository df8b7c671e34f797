// The daemon's end of a worker (daemon/dump/worker.h), which serves one user and then ends.
#pragma once

#include "daemon/watch/segment.h"
#include "model/event.h"
#include "os/helper.h"
#include "proto/worker.pb.h"

namespace uctrace::daemon {

class WorkerProcess {
 public:
  struct Answer {
    proto::Reply reply;  // Without a report, its stage is the one in which the worker failed.
    Error failure;
  };

  // `work_path_timeout` is for a work path that has a fallback. 0 gives it as long as any other.
  // `root` is the process's root directory, if the task says that it has one.
  Answer Ask(const proto::Task& task, const Segment& segment, int root,
             model::DurationNs work_path_timeout);

 private:
  Status Converse(const proto::Task& task, const Segment& segment, int root,
                  model::DurationNs work_path_timeout, proto::Reply& reply);

  os::Helper helper_;
  os::User user_;
};

}  // namespace uctrace::daemon
