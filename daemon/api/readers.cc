#include "daemon/api/readers.h"

#include <algorithm>
#include <filesystem>

#include "daemon/api/reader.h"
#include "os/deadline.h"
#include "proto/convert.h"
#include "proto/reader.pb.h"

namespace uctrace::daemon {
namespace {

constexpr std::chrono::seconds kLongestSilence{60};
constexpr std::chrono::seconds kLongestIdleness{5};
constexpr size_t kMostIdle = 8;
constexpr size_t kLongestAnswer = 32 << 20;

// The small one, unless it is absent or an upgrade has replaced the daemon's own file.
std::string ReaderProgram() {
  constexpr char kSelf[] = "/proc/self/exe";
  std::error_code error;
  const std::filesystem::path self = std::filesystem::read_symlink(kSelf, error);
  const std::string small = self.parent_path().parent_path() / "libexec/uctrace/uctraced-reader";
  const bool usable =
      std::filesystem::equivalent(self, kSelf, error) && access(small.c_str(), X_OK) == 0;
  return usable ? small : kSelf;
}

}  // namespace

Status Readers::Ask(const proto::ReaderTask& task, int segment, const GiveUp& cancelled,
                    const std::function<bool(const Receive&)>& listen) {
  std::list<Reader> taken;
  std::unique_lock lock(mutex_);
  // One whose socket is readable has been killed.
  const auto idle = std::ranges::find_if(idle_, [&](const Reader& reader) {
    return reader.uid == task.uid() &&
           !os::WaitReadable(reader.helper.channel().fd(), os::Clock::now());
  });
  if (idle != idle_.end()) taken.splice(taken.end(), idle_, idle);
  lock.unlock();
  if (taken.empty()) {
    Result<os::Helper> started =
        os::Helper::Start({kReaderRole, os::User{{task.uid()}, /*look_up=*/true}, ReaderProgram()});
    if (!started) return started.error();
    taken.push_back({task.uid(), std::move(*started)});
  }
  Reader& reader = taken.front();
  os::Channel& channel = reader.helper.channel();
  Status talk =
      channel.Send(task.SerializeAsString(), os::Deadline::In(kLongestSilence, cancelled), segment);
  const Receive receive = [&](std::string& message, size_t most) {
    Result<std::string> next = channel.Receive(most, os::Deadline::In(kLongestSilence, cancelled));
    if (next) message = std::move(*next);
    if (!next) talk = next.error();
    return static_cast<bool>(next);
  };
  if (!talk || !listen(receive)) {
    return Error{"the process that reads the dumps of uid " + std::to_string(task.uid()) + " " +
                 (talk ? "has failed" : reader.helper.StopAfter(talk.error()).message)};
  }
  reader.idle_since = os::Clock::now();
  lock.lock();
  idle_.splice(idle_.end(), taken);
  if (idle_.size() > kMostIdle) taken.splice(taken.end(), idle_, idle_.begin());
  return Ok{};
}

Status Readers::Ask(const proto::ReaderTask& task, int segment, const GiveUp& cancelled,
                    google::protobuf::Message& answer) {
  if (cancelled()) return Error{"the call was cancelled"};
  return Ask(task, segment, cancelled, [&](const Receive& receive) {
    std::string frame;
    return receive(frame, kLongestAnswer) && answer.ParseFromString(frame);
  });
}

void Readers::Count(const Segment& segment, const GiveUp& cancelled, model::Report& report) {
  proto::ReaderTask task;
  task.set_uid(segment.owner.uid);
  task.set_count(true);
  proto::Report answer;
  const Status read = Ask(task, segment.fd.get(), cancelled, answer);
  if (read && answer.has_totals()) {
    report.totals = proto::ToModel(answer.totals());
  } else {
    report.error = read ? answer.error() : read.error().message;
  }
}

void Readers::DismissIdle(bool all) {
  const std::lock_guard lock(mutex_);
  idle_.remove_if([all](const Reader& reader) {
    return all || os::Clock::now() > reader.idle_since + kLongestIdleness;
  });
}

}  // namespace uctrace::daemon
