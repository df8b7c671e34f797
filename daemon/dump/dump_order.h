// One dump to be written, and having a worker write it.
#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "daemon/dump/worker_process.h"
#include "daemon/host/config.h"
#include "daemon/watch/admission.h"
#include "daemon/watch/process_root.h"
#include "model/dump.h"

namespace uctrace::daemon {

// Adds the segment, and the settings for it. It touches no file.
Task TaskFor(const Segment& segment, const Config& config, Task task = {});

struct DumpOrder {
  SharedSegment segment;
  std::string job_key;
  Task task;                    // Without what TaskFor adds.
  bool in_user_folder = false;  // Of the requested work path: root has chosen it for another user.
  std::shared_ptr<const ProcessRoot> root;
  // For a last dump that cannot be written: whether its segment stays. Without it, it does.
  std::function<bool(bool failure)> may_keep;
  Admission::Ticket ticket;
  std::optional<Error> refusal;  // If set, it is only reported.
  // Called exactly once, on a thread of the queue.
  std::function<void(const Reply&)> done;
};

// Gets around what hangs or crashes, and remembers that for the job's other ranks, each of which
// would take as long to find out. Any thread may call it.
class DumpWriter {
 public:
  explicit DumpWriter(const LiveConfig& config) : config_(config) {}

  // Unless the order is to_memory, the reply has a report, and its outcome is logged and counted.
  Reply Write(const DumpOrder& order, WorkerProcess& worker);

 private:
  struct Hangs {
    os::Clock::time_point until;
    bool program_files = false;
    bool own_path = false;
    bool last_path = false;
  };

  Reply TryToWrite(const DumpOrder& order, const Config& config, WorkerProcess& worker);
  Hangs KnownHangs(const DumpOrder& order);
  void NoteHang(const DumpOrder& order, bool Hangs::*what);

  const LiveConfig& config_;
  std::mutex mutex_;
  std::map<std::tuple<uint32_t, std::string, std::string>, Hangs> hangs_;  // By job and work path.
};

}  // namespace uctrace::daemon
