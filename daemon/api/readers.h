// The daemon's end of its readers. Any thread may call it.
#pragma once

#include <functional>
#include <list>
#include <mutex>

#include "daemon/watch/segment.h"
#include "model/report.h"
#include "os/helper.h"

namespace google::protobuf {
class Message;
}
namespace uctrace::proto {
class ReaderTask;
}

namespace uctrace::daemon {

using GiveUp = std::function<bool()>;

class Readers {
 public:
  // Gets the next frame of the answer. False if the reader has failed.
  using Receive = std::function<bool(std::string& frame, size_t most)>;

  // `listen` returns true if it has taken the whole answer. `segment` may be -1.
  Status Ask(const proto::ReaderTask& task, int segment, const GiveUp& cancelled,
             const std::function<bool(const Receive&)>& listen);

  // For a task that is answered by one message.
  Status Ask(const proto::ReaderTask& task, int segment, const GiveUp& cancelled,
             google::protobuf::Message& answer);

  // Adds the segment's totals to its report, or else an error.
  void Count(const Segment& segment, const GiveUp& cancelled, model::Report& report);

  // A reader stays for a few seconds, since a listing is followed by a fetch. Call it now and then.
  void DismissIdle(bool all);

 private:
  struct Reader {
    uint32_t uid = 0;
    os::Helper helper;
    os::Clock::time_point idle_since;
  };

  std::mutex mutex_;
  std::list<Reader> idle_;  // Oldest first.
};

}  // namespace uctrace::daemon
