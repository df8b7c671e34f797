#include "daemon/worker_process.h"

#include <sys/socket.h>

#include <algorithm>

#include "daemon/death_watch.h"
#include "daemon/worker/worker.h"
#include "model/text.h"
#include "os/spawn.h"
#include "recorder/abi.h"

namespace uctrace::daemon {
namespace {

constexpr std::chrono::nanoseconds kLongestStage = std::chrono::seconds(60);
constexpr uint64_t kSlowestBytesPerSecond = 20 << 20;

}  // namespace

WorkerProcess::Answer WorkerProcess::Ask(const proto::Task& task, const Segment& segment,
                                         model::DurationNs work_path_timeout) {
  Answer answer;
  if (user_ != segment.owner) Stop();
  if (const Status started = socket_ ? Ok{} : Start(segment.owner); !started) {
    answer.failure = started.error();
    return answer;
  }
  const std::chrono::seconds for_size(std::min(segment.Bytes(), abi::kMaxSegmentBytes) /
                                      kSlowestBytesPerSecond);
  std::string packet(kLongestPacket, '\0');
  for (bool going = os::TrySend(socket_.get(), task.SerializeAsString(), segment.fd.get());
       going;) {
    const bool hurried = answer.reply.stage() == proto::Reply::OWN_PATH && work_path_timeout != 0;
    const std::chrono::nanoseconds patience =
        (hurried ? std::chrono::nanoseconds(work_path_timeout) : kLongestStage) + for_size;
    if (!os::WaitReadable(socket_.get(), os::Clock::now() + patience)) {
      Stop(os::Clock::duration::zero());
      answer.hung = true;
      answer.failure = {"no answer within " + model::DurationText(patience.count())};
      return answer;
    }
    const ssize_t size = recv(socket_.get(), packet.data(), packet.size(), MSG_DONTWAIT);
    proto::Reply next;
    going = size > 0 && next.ParseFromArray(packet.data(), static_cast<int>(size)) &&
            (next.has_report() || next.stage() > answer.reply.stage());
    if (going) answer.reply = std::move(next);
    if (answer.reply.has_report()) return answer;
  }
  model::Death end;
  SetStatus(end, Stop());
  answer.failure = {"the process that writes the dump " + model::DeathText(end)};
  return answer;
}

Status WorkerProcess::Start(const os::Credentials& user) {
  Result<os::PacketHelper> worker = os::SpawnSelf({"uctraced", kWorkerFlag});
  if (!worker) return worker.error();
  pid_ = worker->pid;
  socket_ = std::move(worker->socket);
  user_ = user;
  return Ok{};
}

int WorkerProcess::Stop(os::Clock::duration grace) {
  if (!socket_) return 0;
  socket_.Reset();
  return os::Reap(pid_, os::Clock::now() + grace);
}

}  // namespace uctrace::daemon
