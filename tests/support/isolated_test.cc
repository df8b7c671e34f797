#include "tests/support/isolated_test.h"

#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <string_view>
#include <vector>

#include "tests/support/check.h"
#include "tests/support/command.h"

namespace uctrace::test {
namespace {

namespace fs = std::filesystem;

constexpr pid_t kInit = 1;

// Ids map to themselves, so what the test starts is as unprivileged as its user.
void EnterUserNamespace() {
  const std::string uid = std::to_string(geteuid());
  const std::string gid = std::to_string(getegid());
  Check(unshare(CLONE_NEWUSER), "this test needs root or unprivileged user namespaces");
  WriteFile("/proc/self/setgroups", "deny");
  WriteFile("/proc/self/uid_map", uid + " " + uid + " 1");
  WriteFile("/proc/self/gid_map", gid + " " + gid + " 1");
}

// Returns in a child. The parent stays to reap orphans, and ends when and as the child does.
void ContinueInChild() {
  std::fflush(nullptr);
  const pid_t child = Check(fork(), "fork");
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    return;
  }
  int status = 0;
  for (pid_t ended = 0; ended != child;) {
    ended = wait(&status);
    if (ended < 0 && errno != EINTR) _exit(EXIT_FAILURE);
  }
  _exit(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
}

void EnterPidNamespace() {
  constexpr int kNamespaces = CLONE_NEWPID | CLONE_NEWNS | CLONE_NEWUTS;
  if (unshare(kNamespaces) < 0) {
    EnterUserNamespace();
    Check(unshare(kNamespaces), "unshare");
  }
  ContinueInChild();  // Process 1, which the kernel shields from signals: no place for a test.
  ContinueInChild();
  Check(mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr), "cannot make mounts private");
  Check(mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, nullptr), "mount /proc");
  // Launchers connect to the host's name, whose real address is out of reach.
  constexpr std::string_view kHost = "localhost";
  Check(sethostname(kHost.data(), kHost.size()), "sethostname");
}

void BringUpLoopback() {
  const int fd = Check(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), "socket");
  ifreq request{};
  std::string_view("lo").copy(request.ifr_name, IFNAMSIZ - 1);
  request.ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING;
  Check(ioctl(fd, SIOCSIFFLAGS, &request), "cannot bring up lo");
  close(fd);
}

void MountEmpty(const std::string& directory, const char* options) {
  if (!fs::exists(directory)) return;
  Check(mount("tmpfs", directory.c_str(), "tmpfs", 0, options), "cannot mount " + directory);
}

void ClearSettings() {
  std::vector<std::string> names;
  for (char** entry = environ; *entry; ++entry) {
    const std::string_view variable = *entry;
    for (const char* prefix :
         {"UCTRACE_", "UCX_", "OMPI_", "PMI", "MPIR_", "HYDRA_", "SLURM_", "DEBUGINFOD_"}) {
      if (variable.starts_with(prefix)) names.emplace_back(variable.substr(0, variable.find('=')));
    }
  }
  for (const std::string& name : names) unsetenv(name.c_str());
}

void PointAtNewDirectory(const char* variable, const fs::path& directory) {
  fs::create_directory(directory);
  fs::permissions(directory, fs::perms::owner_all);
  setenv(variable, directory.c_str(), 1);
}

// The namespace holds only what the test started. True once none of that is left.
bool EndStartedProcesses() {
  while (waitpid(-1, nullptr, WNOHANG) > 0) continue;
  bool none = true;
  for (const fs::directory_entry& entry : fs::directory_iterator("/proc")) {
    const auto pid = static_cast<pid_t>(std::strtol(entry.path().filename().c_str(), nullptr, 10));
    if (pid <= kInit || pid == getpid()) continue;
    kill(pid, SIGKILL);
    none = false;
  }
  return none;
}

}  // namespace

IsolatedTest::IsolatedTest() {
  [[maybe_unused]] static const bool entered = (EnterPidNamespace(), true);
  Check(unshare(CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWNS), "unshare");
  BringUpLoopback();
  MountEmpty("/dev/shm", "mode=1777");
  MountEmpty("/run", "mode=755");
  MountEmpty("/var/tmp", "mode=1777");
  MountEmpty("/etc/uctrace", "mode=755");
  MountEmpty("/var/log/uctrace", "mode=755");
  MountEmpty("/var/lib", "mode=755");

  ClearSettings();
  PointAtNewDirectory("HOME", scratch_ / "home");
  PointAtNewDirectory("TMPDIR", scratch_ / "tmp");
  PointAtNewDirectory("XDG_RUNTIME_DIR", scratch_ / "run");
  fs::current_path(scratch());

  rlimit core{};
  getrlimit(RLIMIT_CORE, &core);
  core.rlim_cur = 0;
  setrlimit(RLIMIT_CORE, &core);
}

IsolatedTest::~IsolatedTest() {
  EXPECT_TRUE(WaitUntil(EndStartedProcesses)) << "a process survived SIGKILL";
  EXPECT_EQ(chdir("/"), 0);
}

}  // namespace uctrace::test
