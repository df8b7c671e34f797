// uctraced: the command line and the socket.
#include <fcntl.h>
#include <getopt.h>
#include <malloc.h>
#include <sched.h>
#include <sys/stat.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <sstream>

#include "config/values.h"
#include "daemon/api/identity.h"
#include "daemon/api/reader.h"
#include "daemon/dump/worker.h"
#include "daemon/event_loop.h"
#include "daemon/gpu/check.h"
#include "daemon/gpu/helper.h"
#include "daemon/host/log.h"
#include "daemon/trace/drainer.h"
#include "model/text.h"
#include "os/helper.h"
#include "os/process_handle.h"
#include "os/spawn.h"
#include "os/unix_socket.h"
#include "store/retention/aging.h"

namespace uctrace::daemon {
namespace {

namespace fs = std::filesystem;

constexpr int kFailed = 1;
constexpr int kBadUsage = 2;
constexpr int kBadSettings = 78;  // EX_CONFIG. Starting again would not help.
// Enough for the default of limits.node.max_processes, in 256 KiB of the kernel's memory.
constexpr int64_t kDescriptorSlots = 32768;

constexpr char kHelp[] =
    R"(Watches the processes that uctrace records on this node, and dumps them when they
fail, stall or end. `uctrace-ctl run` starts one by itself if the node has none.

Usage: uctraced [OPTIONS]

Options:
  --work-path DIR   Where dumps go if a process names no work path of its own (default:
                    $UCTRACE_WORK_PATH, else work_path of the settings, else ~/uctrace,
                    or for root /var/log/uctrace)
  --socket PATH     Where agents and uctrace-ctl find it; @NAME is an abstract socket (default:
                    $UCTRACE_SOCKET, else socket of the settings, else /run/uctrace/uctraced.sock)
  --config FILE     The settings (default: $UCTRACE_CONFIG, else /etc/uctrace/uctrace.toml)
  --check-config    Name the faults in the settings, and end
  --check-gpus      Say what NVML tells of each GPU, and end
  --service         Be the node's service: the default work path is /var/log/uctrace
  --log-file FILE   Log to this file, and only warnings to standard error
  --verbose         Also log each process that it watches, and each healthy dump
  --listen ADDRESS  Also serve other hosts at HOST:PORT, over TLS (default: off)
  --tls-cert FILE   The node's certificate
  --tls-key FILE    Its key
  --tls-ca FILE     The authorities that sign users' certificates; without one, a caller needs MUNGE
  --no-pidfd        Watch processes through /proc, as on kernels before 5.3
  -h, --help        Show this help
  --version         Show the version

It stays in the foreground. Run as root, it serves all users.
On SIGHUP it reads the settings again and reopens its log.
On SIGTERM or SIGINT it dumps the living processes and ends.
)";

struct Arguments {
  Flags flags;
  bool only_check = false;
  bool only_gpus = false;
  std::string answer;  // To --help or --version.
};

Result<Arguments> Parse(int argc, char** argv) {
  const option options[] = {{"work-path", required_argument, nullptr, 'w'},
                            {"socket", required_argument, nullptr, 's'},
                            {"config", required_argument, nullptr, 'c'},
                            {"check-config", no_argument, nullptr, 'k'},
                            {"check-gpus", no_argument, nullptr, 'g'},
                            {"service", no_argument, nullptr, 'e'},
                            {"log-file", required_argument, nullptr, 'l'},
                            {"listen", required_argument, nullptr, 'L'},
                            {"tls-ca", required_argument, nullptr, 'A'},
                            {"tls-cert", required_argument, nullptr, 'C'},
                            {"tls-key", required_argument, nullptr, 'K'},
                            {"private", no_argument, nullptr, 'p'},
                            {"no-pidfd", no_argument, nullptr, 'n'},
                            {"help", no_argument, nullptr, 'h'},
                            {"version", no_argument, nullptr, 'v'},
                            {"verbose", no_argument, nullptr, 'V'},
                            {}};
  Arguments arguments;
  for (int letter = 0; (letter = getopt_long(argc, argv, ":h", options, nullptr)) != -1;) {
    const std::string word = argv[optind - 1];
    if (letter == ':') return Error{word + " needs a value"};
    if (letter == '?') return Error{"unexpected argument '" + word + "'"};
    if (optarg != nullptr && *optarg == '\0') return Error{"a path is empty"};
    if (letter == 'w') arguments.flags.work_path = optarg;
    if (letter == 's') arguments.flags.socket = optarg;
    if (letter == 'c') arguments.flags.settings_file = optarg;
    if (letter == 'k') arguments.only_check = true;
    if (letter == 'g') arguments.only_gpus = true;
    if (letter == 'e') arguments.flags.is_service = true;
    if (letter == 'l') arguments.flags.log_file = optarg;
    if (letter == 'V') arguments.flags.verbose = true;
    if (letter == 'L') arguments.flags.remote.listen = optarg;
    if (letter == 'A') arguments.flags.remote.tls_ca = optarg;
    if (letter == 'C') arguments.flags.remote.tls_cert = optarg;
    if (letter == 'K') arguments.flags.remote.tls_key = optarg;
    if (letter == 'p') arguments.flags.is_private = true;
    if (letter == 'n') os::ProcessHandle::AvoidPidfds();
    if (letter == 'h') arguments.answer = kHelp;
    if (letter == 'v') arguments.answer = "uctraced " UCTRACE_VERSION "\n";
  }
  if (optind < argc) return Error{"unexpected argument '" + std::string(argv[optind]) + "'"};
  // With port 0, the kernel chooses one and the log names it.
  const std::string& address = arguments.flags.remote.listen;
  const auto endpoint = config::ReadEndpoint(address.ends_with(":0") ? address + "1" : address);
  if (!endpoint) return Error{"--listen " + endpoint.error().message};
  return arguments;
}

Result<os::ScopedFd> Listen(const std::string& address) {
  const bool is_file = !address.starts_with('@');
  std::error_code ignored;  // Binding names the cause.
  if (is_file) fs::create_directories(fs::path(address).parent_path(), ignored);
  if (os::TryConnect(address)) return Error{"another daemon listens at " + address};
  if (is_file && errno == ECONNREFUSED && fs::is_socket(address, ignored)) unlink(address.c_str());
  const mode_t mask = umask(0111);  // Anyone may connect: the kernel says who they are.
  os::ScopedFd listener = os::TryListen(address);
  umask(mask);
  if (!listener) return os::SystemError("cannot listen at " + address);
  return listener;
}

// Leaves the family of the rank that started it, and the core which that rank is bound to.
Result<os::ScopedFd> Detach() {
  const pid_t child = fork();
  if (child < 0) return os::SystemError("cannot detach");
  if (child > 0) _exit(0);
  cpu_set_t cpus;
  std::memset(&cpus, 0xff, sizeof cpus);
  sched_setaffinity(0, sizeof cpus, &cpus);
  if (chdir("/") != 0 || fcntl(os::kPassedFd, F_SETFD, FD_CLOEXEC) != 0) {
    return os::SystemError("--private is for uctrace-ctl, which passes a socket");
  }
  return os::ScopedFd(os::kPassedFd);
}

// Once a process has threads, the kernel makes it wait 10 ms or more whenever its table of
// descriptors doubles. A process that registers and dies meanwhile has no place in the order of
// deaths. Call this after the last fork, which shrinks the table, and before the first thread.
void GrowDescriptorTable() {
  const int64_t slots = std::min(sysconf(_SC_OPEN_MAX), kDescriptorSlots);
  const os::ScopedFd last(fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, static_cast<int>(slots - 1)));
}

Status Start(const Flags& flags, LiveConfig& config, Inheritance inheritance) {
  const std::string socket = config.Get()->socket;
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGCHLD, SIG_DFL);
  const bool activated = static_cast<bool>(inheritance.listener);
  if (activated) {
    fcntl(inheritance.listener.get(), F_SETFL, O_NONBLOCK);
  } else {
    Result<os::ScopedFd> listener = flags.is_private ? Detach() : Listen(socket);
    if (!listener) return listener.error();
    inheritance.listener = std::move(*listener);
  }
  GrowDescriptorTable();
  // Else glibc raises this bound with each large block, and the threads' heaps never shrink.
  mallopt(M_TRIM_THRESHOLD, 128 << 10);
  StartLog(flags.log_file, flags.verbose);
  Status served = Serve(config, std::move(inheritance));
  // A successor may have taken the name while the last calls were answered.
  if (!activated && !socket.starts_with('@') && !os::TryConnect(socket)) unlink(socket.c_str());
  LogInfo("stopped");
  return served;
}

int Fail(const std::string& message, int status) {
  std::istringstream lines(message);
  for (std::string line; std::getline(lines, line);) {
    std::fprintf(stderr, "uctraced: %s\n", model::Printable(line).c_str());
  }
  return status;
}

int CheckSettings(const Flags& flags) {
  const Result<config::Settings> settings = config::Load(flags.settings_file);
  if (!settings) return Fail(settings.error().message, kBadSettings);
  const Result<Trust> trust =
      settings->remote.listen.empty() ? Trust{} : Trust::Load(settings->remote);
  if (!trust) return Fail(trust.error().message, kBadSettings);
  return std::puts("The settings are valid.") < 0;
}

int PrintGpus() {
  const Result<std::string> lines = CheckGpus();
  return lines ? std::fputs(lines->c_str(), stdout) < 0 : Fail(lines.error().message, kFailed);
}

int Main(int argc, char** argv) {
  os::UseSmallThreadStacks();
  os::RunIfHelper(argc, argv,
                  {{kWorkerRole, RunWorker},
                   {kDrainerRole, RunDrainer, /*starts_as_parent=*/true},
                   {kReaderRole, RunReader},
                   {kNvmlRole, RunNvmlHelper, /*starts_as_parent=*/true},
                   {aging::kPruneRole, aging::RunPruneHelper}});
  const Result<Arguments> arguments = Parse(argc, argv);
  if (!arguments) return Fail(arguments.error().message + " (see 'uctraced --help')", kBadUsage);
  if (!arguments->answer.empty()) return std::fputs(arguments->answer.c_str(), stdout) < 0;
  if (arguments->only_check) return CheckSettings(arguments->flags);
  if (arguments->only_gpus) return PrintGpus();
  BlockSignals();
  os::RaiseDescriptorLimit();
  os::OccupyStandardStreams();
  Inheritance inheritance = Inherit();
  Flags flags = arguments->flags;
  if (inheritance.listener) flags.socket = os::AddressOf(inheritance.listener.get());
  Result<std::unique_ptr<LiveConfig>> config = LiveConfig::Load(flags);
  if (!config) return Fail(config.error().message, kBadSettings);
  const Status served = Start(flags, **config, std::move(inheritance));
  return served ? 0 : Fail(served.error().message, kFailed);
}

}  // namespace
}  // namespace uctrace::daemon

int main(int argc, char** argv) { return uctrace::daemon::Main(argc, argv); }
