// uctraced: the command line, the log and the socket.
#include <fcntl.h>
#include <getopt.h>
#include <sched.h>
#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <csignal>
#include <cstdio>
#include <cstring>

#include "aging/aging.h"
#include "daemon/event_loop.h"
#include "daemon/log.h"
#include "daemon/worker/worker.h"
#include "model/text.h"
#include "os/process_handle.h"
#include "os/spawn.h"
#include "os/unix_socket.h"
#include "recorder/registration.h"
#include "store/store.h"

namespace uctrace::daemon {

void LogInfo(std::string_view message) { spdlog::info(model::Printable(message)); }
void LogWarning(std::string_view message) { spdlog::warn(model::Printable(message)); }

namespace {

namespace fs = std::filesystem;

constexpr int kFailed = 1;
constexpr int kBadUsage = 2;

constexpr char kHelp[] =
    R"(Watches the processes that uctrace records on this node, and dumps them when they
fail, stall or end. `uctrace-ctl run` starts one by itself if the node has none.

Usage: uctraced [OPTIONS]

Options:
  --work-path DIR   Where dumps go if a process names no work path of its own
                    (default: $UCTRACE_WORK_PATH, else ~/uctrace)
  --socket PATH     Where agents and uctrace-ctl find it; @NAME is an abstract socket
                    (default: $UCTRACE_SOCKET, else /run/uctrace/uctraced.sock)
  --no-pidfd        Watch processes through /proc, as on kernels before 5.3
  -h, --help        Show this help
  --version         Show the version

It stays in the foreground and logs to standard error. Run as root, it serves all users.
On SIGTERM, SIGINT or SIGHUP it dumps the living processes and ends.
)";

struct Arguments {
  std::string work_path;
  std::string socket;
  bool is_private = false;  // Started by uctrace-ctl, which passes the listening socket.
  std::string answer;       // To --help or --version.
};

Result<Arguments> Parse(int argc, char** argv) {
  const option options[] = {{"work-path", required_argument, nullptr, 'w'},
                            {"socket", required_argument, nullptr, 's'},
                            {"private", no_argument, nullptr, 'p'},
                            {"no-pidfd", no_argument, nullptr, 'n'},
                            {"help", no_argument, nullptr, 'h'},
                            {"version", no_argument, nullptr, 'v'},
                            {}};
  Arguments arguments;
  for (int letter = 0; (letter = getopt_long(argc, argv, ":h", options, nullptr)) != -1;) {
    const std::string word = argv[optind - 1];
    if (letter == ':') return Error{word + " needs a value"};
    if (letter == '?') return Error{"unexpected argument '" + word + "'"};
    if (optarg != nullptr && *optarg == '\0') return Error{"a path is empty"};
    if (letter == 'w') arguments.work_path = optarg;
    if (letter == 's') arguments.socket = optarg;
    if (letter == 'p') arguments.is_private = true;
    if (letter == 'n') os::ProcessHandle::AvoidPidfds();
    if (letter == 'h') arguments.answer = kHelp;
    if (letter == 'v') arguments.answer = "uctraced " UCTRACE_VERSION "\n";
  }
  if (optind < argc) return Error{"unexpected argument '" + std::string(argv[optind]) + "'"};
  if (arguments.socket.empty()) arguments.socket = recorder::OwnVariable(recorder::kSocketVariable);
  if (arguments.socket.empty()) arguments.socket = abi::kDefaultSocket;
  return arguments;
}

Result<Config> Configure(const Arguments& arguments) {
  const Result<fs::path> work_path =
      arguments.work_path.empty() ? recorder::OwnWorkPath() : fs::path(arguments.work_path);
  if (!work_path) return work_path.error();
  std::error_code error;
  Config config{fs::absolute(*work_path, error), recorder::OwnSettings(), arguments.is_private};
  if (error) return os::SystemError("cannot find the work path", error.value());
  return config;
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

void RaiseDescriptorLimit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

Status Start(const Arguments& arguments) {
  const Result<Config> config = Configure(arguments);
  if (!config) return config.error();
  os::OccupyStandardStreams();
  BlockStopSignals();
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGCHLD, SIG_DFL);
  RaiseDescriptorLimit();
  Result<os::ScopedFd> listener = arguments.is_private ? Detach() : Listen(arguments.socket);
  if (!listener) return listener.error();
  spdlog::set_default_logger(spdlog::stderr_color_mt("uctraced"));
  spdlog::set_pattern("%Y-%m-%d %T.%e uctraced[%P] %^%l%$: %v");
  for (const std::string& warning : config->defaults.warnings) LogWarning(warning);
  LogInfo("listening at " + arguments.socket + "; the work path is " + config->work_path.string());
  if (!config->is_private) {
    std::error_code ignored;
    // Not left to the store, which would close it to the users whose folders it holds.
    fs::create_directories(config->work_path, ignored);
    const Status writable = store::CheckWritable(config->work_path);
    if (!writable) LogWarning(writable.error().message);
  }
  Status served = Serve(*config, std::move(*listener));
  // A successor may have taken the name while the last calls were answered.
  if (!arguments.socket.starts_with('@') && !os::TryConnect(arguments.socket)) {
    unlink(arguments.socket.c_str());
  }
  LogInfo("stopped");
  return served;
}

int Fail(const std::string& message, int status) {
  std::fprintf(stderr, "uctraced: %s\n", model::Printable(message).c_str());
  return status;
}

int Main(int argc, char** argv) {
  if (argc == 2 && std::strcmp(argv[1], kWorkerFlag) == 0) return RunWorker();
  if (argc == 2 && std::strcmp(argv[1], aging::kKeeperFlag) == 0) return aging::RunKeeper();
  const Result<Arguments> arguments = Parse(argc, argv);
  if (!arguments) return Fail(arguments.error().message + " (see 'uctraced --help')", kBadUsage);
  if (!arguments->answer.empty()) return std::fputs(arguments->answer.c_str(), stdout) < 0;
  const Status served = Start(*arguments);
  return served ? 0 : Fail(served.error().message, kFailed);
}

}  // namespace
}  // namespace uctrace::daemon

int main(int argc, char** argv) { return uctrace::daemon::Main(argc, argv); }
