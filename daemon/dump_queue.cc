#include "daemon/dump_queue.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <algorithm>

#include "daemon/death_watch.h"
#include "daemon/describe.h"
#include "daemon/log.h"
#include "daemon/worker/worker.h"
#include "model/text.h"
#include "os/spawn.h"
#include "proto/convert.h"
#include "proto/worker.pb.h"
#include "recorder/abi.h"

namespace uctrace::daemon {
namespace {

// Enough to overlap the waits for the disk. Each holds a snapshot and debug information.
constexpr int kWorkers = 4;

std::chrono::seconds LongestDump(const Segment& segment) {
  constexpr int64_t kSlowestBytesPerSecond = 20 << 20;
  struct stat status {};
  fstat(segment.fd.get(), &status);
  const int64_t bytes = std::min<int64_t>(status.st_size, abi::kMaxSegmentBytes);
  return std::chrono::seconds(60 + bytes / kSlowestBytesPerSecond);
}

// A worker process, which serves one user and then ends.
class Worker {
 public:
  Worker() = default;
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker() { Stop(); }

  Result<proto::Report> Ask(const proto::Task& task, const Segment& segment) {
    timed_out_ = false;
    if (user_ != segment.owner) Stop();
    if (const Status started = socket_ ? Ok{} : Start(segment.owner); !started) {
      return started.error();
    }
    if (os::TrySend(socket_.get(), task.SerializeAsString(), segment.fd.get())) {
      timed_out_ = !os::WaitReadable(socket_.get(), os::Clock::now() + LongestDump(segment));
    }
    std::string packet(kLongestPacket, '\0');
    const ssize_t size = recv(socket_.get(), packet.data(), packet.size(), MSG_DONTWAIT);
    proto::Report report;
    if (size > 0 && report.ParseFromArray(packet.data(), static_cast<int>(size))) return report;
    model::Death end;
    SetStatus(end, Stop());
    if (!timed_out_) return Error{"the process that writes the dump " + model::DeathText(end)};
    return Error{fmt::format("the dump was not written within {} s: does the file system hang?",
                             LongestDump(segment).count())};
  }

  bool timed_out() const { return timed_out_; }

  // Returns its wait status.
  int Stop() {
    if (!socket_) return 0;
    socket_.Reset();
    return os::Reap(pid_, os::Clock::now() + std::chrono::seconds(1));
  }

 private:
  Status Start(const os::Credentials& user) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0) {
      return os::SystemError("cannot start a worker");
    }
    os::ScopedFd ours(ends[0]);
    const os::ScopedFd theirs(ends[1]);
    const Result<pid_t> pid =
        os::Spawn({"/proc/self/exe", {"uctraced", kWorkerFlag}, theirs.get()});
    if (!pid) return pid.error();
    pid_ = *pid;
    socket_ = std::move(ours);
    user_ = user;
    return Ok{};
  }

  os::ScopedFd socket_;
  pid_t pid_ = 0;
  os::Credentials user_;
  bool timed_out_ = false;
};

// Only the daemon may create it, and only its owner may then look inside.
void MakeUserFolder(const Config& config, const os::Credentials& user) {
  if (config.is_private || user.uid == geteuid()) return;
  const std::filesystem::path folder = config.WorkPathOf(user.uid);
  if (mkdir(folder.c_str(), 0700) == 0 && lchown(folder.c_str(), user.uid, user.gid) != 0) {
    LogWarning(os::SystemError("cannot hand over " + folder.string()).message);
  }
}

proto::Task TaskFor(const DumpOrder& order, const Config& config) {
  const Segment& segment = *order.segment;
  proto::Task task;
  task.set_uid(segment.owner.uid);
  task.set_gid(segment.owner.gid);
  task.mutable_groups()->Add(segment.owner.groups.begin(), segment.owner.groups.end());
  task.set_segment(segment.name);
  task.set_pid(segment.pid);
  if (order.death) *task.mutable_death() = proto::FromModel(*order.death);
  task.set_reason(static_cast<uint32_t>(order.reason));
  task.set_last_progress_ns(order.last_progress);
  task.set_requested_work_path(order.work_path);
  task.set_work_path(config.WorkPathOf(segment.owner.uid));
  task.set_stall_timeout_ns(config.defaults.stall_timeout);
  task.set_record_num(config.defaults.record_num);
  return task;
}

proto::Report Failed(const DumpOrder& order, const Config& config, const Error& error) {
  proto::Report report = ReadReport(*order.segment, config);
  if (order.death) *report.mutable_death() = proto::FromModel(*order.death);
  report.set_error(error.message);
  return report;
}

proto::Report Write(const DumpOrder& order, const Config& config, Worker& worker) {
  MakeUserFolder(config, order.segment->owner);
  proto::Task task = TaskFor(order, config);
  Result<proto::Report> report = worker.Ask(task, *order.segment);
  if (!report && !worker.timed_out()) {
    // The program's own files are the likeliest cause, and a dump without symbols beats none.
    LogWarning(order.segment->name + ": " + report.error().message + "; trying without symbols");
    task.set_without_symbols(true);
    report = worker.Ask(task, *order.segment);
  }
  if (!report) return Failed(order, config, report.error());
  report->set_uid(order.segment->owner.uid);
  return *report;
}

void Deliver(const DumpOrder& order, const proto::Report& report) {
  const std::string what =
      fmt::format("pid {} of uid {} ({})", report.pid(), report.uid(),
                  report.has_death() ? model::DeathText(proto::ToModel(report.death()))
                                     : std::string(model::Name(order.reason)));
  for (const std::string& warning : report.warnings()) LogWarning(what + ": " + warning);
  if (report.error().empty()) {
    LogInfo(what + ": wrote " + report.directory());
  } else {
    LogWarning(what + ": " + report.error() + "; keeping " + order.segment->name);
  }
  if (order.done) order.done(report);
}

}  // namespace

DumpQueue::DumpQueue(const Config& config) : config_(config) {
  for (int i = 0; i < kWorkers; ++i) threads_.emplace_back([this] { Serve(); });
}

DumpQueue::~DumpQueue() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void DumpQueue::Submit(DumpOrder order) {
  const std::lock_guard lock(mutex_);
  waiting_.push_back(std::move(order));
  changed_.notify_one();
}

bool DumpQueue::Empty() {
  const std::lock_guard lock(mutex_);
  return waiting_.empty() && busy_.empty();
}

std::optional<DumpOrder> DumpQueue::Take(bool wait) {
  std::unique_lock lock(mutex_);
  for (;;) {
    const auto next = std::ranges::find_if(
        waiting_, [&](const DumpOrder& order) { return !busy_.contains(order.segment->identity); });
    if (next != waiting_.end()) {
      DumpOrder order = std::move(*next);
      waiting_.erase(next);
      busy_.insert(order.segment->identity);
      return order;
    }
    if (!wait || stopping_) return std::nullopt;
    changed_.wait(lock);
  }
}

std::list<DumpOrder> DumpQueue::TakeJobOf(const DumpOrder& order) {
  const std::lock_guard lock(mutex_);
  std::list<DumpOrder> taken;
  for (auto next = waiting_.begin(); next != waiting_.end();) {
    const auto other = next++;
    if (other->job_key == order.job_key && other->segment->owner == order.segment->owner) {
      taken.splice(taken.end(), waiting_, other);
    }
  }
  return taken;
}

void DumpQueue::Serve() {
  // A worker stays for as long as there is work, so that a job's debug information is read once.
  while (std::optional<DumpOrder> order = Take(/*wait=*/true)) {
    Worker worker;
    for (; order; order = Take(/*wait=*/false)) {
      const proto::Report report = Write(*order, config_, worker);
      Deliver(*order, report);
      if (worker.timed_out()) {  // Each of the job's other ranks would hang for as long.
        for (const DumpOrder& other : TakeJobOf(*order)) {
          Deliver(other, Failed(other, config_, {report.error()}));
        }
      }
      const std::lock_guard lock(mutex_);
      busy_.erase(order->segment->identity);
      changed_.notify_one();
    }
  }
}

}  // namespace uctrace::daemon
