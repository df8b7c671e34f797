#include "daemon/event_loop.h"

#include <fmt/core.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <sys/socket.h>

#include <array>
#include <csignal>
#include <span>
#include <tuple>

#include "daemon/api/remote_access.h"
#include "daemon/host/log.h"
#include "daemon/host/metrics.h"
#include "daemon/host/work_path.h"
#include "daemon/watch/connections.h"
#include "daemon/watch/unregistered_segments.h"

namespace uctrace::daemon {
namespace {

constexpr int kEventsPerWait = 512;
constexpr int kAcceptsPerTurn = 64;
constexpr std::chrono::milliseconds kAcceptPause{100};

// What an epoll event is about. Connections and processes are numbered after these.
constexpr uint64_t kListenerKey = 0;
constexpr uint64_t kSignalKey = 1;

sigset_t HandledSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGTERM, SIGINT, SIGHUP}) sigaddset(&signals, signal);
  return signals;
}

class EventLoop {
 public:
  EventLoop(LiveConfig& config, Admission& admission, Node& node)
      : config_(config),
        admission_(admission),
        node_(node),
        connections_(node, admission, epoll_.get(), kSignalKey + 1),
        remote_(node, admission) {}

  Status Start(Inheritance inheritance) {
    listener_ = std::move(inheritance.listener);
    const sigset_t signals = HandledSignals();
    signals_.Reset(signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK));
    if (!Poll(listener_.get(), kListenerKey) || !Poll(signals_.get(), kSignalKey)) {
      return os::SystemError("cannot wait for events");
    }
    // The service must record, whatever has become of its certificate.
    if (Status applied = ApplySettings(); !applied && !config_.Get()->is_service) return applied;
    for (KeptProcess& process : inheritance.processes) connections_.Restore(std::move(process));
    Accept(SOMAXCONN);
    SweepIfDue();
    const std::shared_ptr<const Config> config = config_.Get();
    LogInfo("listening at " + config->socket + "; the work path is " + config->work_path.string());
    Notify("READY=1");
    started_ = true;
    return Ok{};
  }

  void Run() {
    std::array<epoll_event, kEventsPerWait> events{};
    const std::optional<os::Clock::duration> watchdog = WatchdogInterval();
    os::Clock::time_point next_sign_of_life;
    do {
      os::Clock::duration wait = node_.Tick();
      if (accept_again_) wait = std::min<os::Clock::duration>(wait, kAcceptPause);
      if (watchdog) wait = std::min(wait, *watchdog);
      if (watchdog && os::Clock::now() >= next_sign_of_life) {
        Notify("WATCHDOG=1");
        next_sign_of_life = os::Clock::now() + *watchdog;
      }
      const int count = epoll_wait(epoll_.get(), events.data(), kEventsPerWait,
                                   std::chrono::ceil<std::chrono::milliseconds>(wait).count());
      Handle(std::span(events).first(std::max(count, 0)), RealTime());
      SweepIfDue();
    } while (!node_.TryLeave());
  }

 private:
  bool Poll(int fd, uint64_t key) {
    epoll_event event{EPOLLIN, {.u64 = key}};
    return epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd, &event) == 0;
  }

  // New connections come last, so that a client which asks about a death finds it known.
  void Handle(std::span<const epoll_event> events, model::TimeNs time) {
    bool acceptable = false;
    for (const epoll_event& event : events) {
      const uint64_t key = event.data.u64;
      if (key == kListenerKey) {
        acceptable = true;
      } else if (key == kSignalKey) {
        HandleSignal();
      } else {
        connections_.Handle(key, time);
      }
    }
    if (accept_again_ && os::Clock::now() >= *accept_again_ &&
        Poll(listener_.get(), kListenerKey)) {
      accept_again_.reset();
    }
    if (acceptable) Accept(kAcceptsPerTurn);
  }

  void HandleSignal() {
    signalfd_siginfo info{};
    if (read(signals_.get(), &info, sizeof info) != sizeof info) return;
    if (info.ssi_signo == SIGHUP && !is_private_) return Reload();
    LogInfo(fmt::format("stopping on signal {}", info.ssi_signo));
    Notify("STOPPING=1");
    stopping_ = true;
    node_.BeginShutdown();
  }

  void Reload() {
    if (stopping_) return;
    Notify("RELOADING=1");
    ReopenLog();
    const Status reloaded = config_.Reload();
    if (reloaded) {
      std::ignore = ApplySettings();
      LogInfo("reloaded the settings");
    } else {
      LogWarnings(reloaded.error().message + "\nthe reload has failed; keeping the old settings");
      Set(Metric::kSettingsValid, 0);
    }
    Notify(reloaded ? "READY=1\nSTATUS=" : "READY=1\nSTATUS=The settings file has faults");
  }

  // Fails if TCP cannot be served as they say. The rest is applied all the same.
  Status ApplySettings() {
    const std::shared_ptr<const Config> config = config_.Get();
    for (const std::string& warning : config->settings.dumps.warnings) LogWarnings(warning);
    Set(Metric::kSettingsValid, config->settings.dumps.warnings.empty() ? 1 : 0);
    admission_.SetLimits(config->settings.limits);
    if (is_private_) return Ok{};
    node_.NoteNewSettings();
    for (const Status& applied : {MakeWorkPathInTime(config), config_.Share(),
                                  ServeMetrics(config->settings.metrics_listen)}) {
      if (applied) continue;
      LogWarning(applied.error().message);
      Set(Metric::kSettingsValid, 0);
    }
    Status remote = remote_.Apply(config->settings.remote);
    if (remote) return remote;
    Set(Metric::kSettingsValid, 0);
    if (started_ || config->is_service) LogWarning(remote.error().message);
    return remote;
  }

  void Accept(int most) {
    for (int i = 0; i < most && !accept_again_; ++i) {
      os::ScopedFd socket(accept4(listener_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
      if (!socket && (errno == EMFILE || errno == ENFILE)) {
        LogRefusal(0, os::SystemError("cannot accept a connection").message);
        epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, listener_.get(), nullptr);
        accept_again_ = os::Clock::now() + kAcceptPause;
      }
      if (!socket) return;
      connections_.Add(std::move(socket));
    }
  }

  void SweepIfDue() {
    if (is_private_ || stopping_ || os::Clock::now() < unregistered_.due()) return;
    Accept(SOMAXCONN);  // A registration tells more than a segment that is found.
    unregistered_.Sweep(node_.SegmentNames(), [&](Arrival arrival) {
      return static_cast<bool>(connections_.Watch(std::move(arrival)));
    });
  }

  LiveConfig& config_;
  const bool is_private_ = config_.Get()->is_private;
  Admission& admission_;
  Node& node_;
  os::ScopedFd epoll_{epoll_create1(EPOLL_CLOEXEC)};
  Connections connections_;
  RemoteAccess remote_;
  UnregisteredSegments unregistered_;
  os::ScopedFd listener_;
  os::ScopedFd signals_;
  std::optional<os::Clock::time_point> accept_again_;  // Set while descriptors have run out.
  bool started_ = false;
  bool stopping_ = false;
};

}  // namespace

void BlockSignals() {
  const sigset_t signals = HandledSignals();
  sigprocmask(SIG_BLOCK, &signals, nullptr);
}

Status Serve(LiveConfig& config, Inheritance inheritance) {
  // Never destroyed: a thread that is stuck in closing a user's file holds one of its tickets.
  static Admission& admission = *new Admission;
  Node node(config, admission);
  EventLoop loop(config, admission, node);
  Status started = loop.Start(std::move(inheritance));
  if (started) loop.Run();
  return started;
}

}  // namespace uctrace::daemon
