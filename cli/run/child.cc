#include "cli/run/child.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "os/deadline.h"
#include "os/spawn.h"
#include "os/system_calls.h"

namespace uctrace::cli {
namespace {

constexpr int kNotFound = 127;
constexpr int kForgetAll = 0;  // In place of a signal's number.

// The command shares our process group, so that terminals and launchers reach it as they would
// without us. A signal for the whole group must then not be passed on, or it would arrive twice,
// and mpirun takes a second one as an order to skip its clean-up. Nothing in a signal says whom
// else it was sent to, so an idle process in the group, the witness, is asked whether it got it.
[[noreturn]] void BeWitness(int socket, const sigset_t& signals) {
  prctl(PR_SET_NAME, "signal-witness");  // So that a kill by our name counts as ours alone.
  dup2(socket, STDIN_FILENO);
  os::TryCloseFrom(STDIN_FILENO + 1);
  for (int signal = 0; read(STDIN_FILENO, &signal, sizeof signal) == sizeof signal;) {
    constexpr timespec kNow{};
    // Slurm signals a job's processes one by one.
    constexpr timespec kSoon{.tv_nsec = 50'000'000};
    sigset_t wanted;
    sigemptyset(&wanted);
    bool got = false;
    if (signal == kForgetAll) {
      while (sigtimedwait(&signals, nullptr, &kNow) > 0) continue;
    } else {
      sigaddset(&wanted, signal);
      got = sigtimedwait(&wanted, nullptr, &kSoon) == signal;
    }
    if (write(STDIN_FILENO, &got, sizeof got) < 0) break;
  }
  _exit(0);
}

void Unblock(int signal) {
  sigset_t one;
  sigemptyset(&one);
  sigaddset(&one, signal);
  pthread_sigmask(SIG_UNBLOCK, &one, nullptr);
}

}  // namespace

Child::Child() {
  os::OccupyStandardStreams();
  sigfillset(&handled_);
  // These stop the whole group, and a shell must see this process stop too.
  for (const int signal : {SIGTSTP, SIGTTIN, SIGTTOU}) sigdelset(&handled_, signal);
  sigprocmask(SIG_BLOCK, &handled_, &inherited_mask_);
  struct sigaction standard {};
  standard.sa_handler = SIG_DFL;  // If it were ignored, the command's status would be discarded.
  sigaction(SIGCHLD, &standard, &inherited_child_action_);

  os::ScopedFd theirs;
  if (!os::TrySocketPair(SOCK_SEQPACKET, witness_, theirs)) return;
  witness_pid_ = fork();
  if (witness_pid_ == 0) BeWitness(theirs.get(), handled_);
}

bool Child::WitnessGot(int signal) {
  bool got = false;
  if (send(witness_.get(), &signal, sizeof signal, MSG_NOSIGNAL) < 0 ||
      !os::WaitReadable(witness_.get(), os::Clock::now() + std::chrono::seconds(5)) ||
      read(witness_.get(), &got, sizeof got) <= 0) {
    witness_.Reset();  // A late answer would be taken for the next one.
  }
  return got;
}

int Child::Start(const std::vector<std::string>& command,
                 const std::vector<std::string>& environment) {
  const std::vector<char*> arguments = os::PointersTo(command);
  const std::vector<char*> variables = os::PointersTo(environment);
  const auto execute = [&] {
    sigaction(SIGCHLD, &inherited_child_action_, nullptr);
    sigprocmask(SIG_SETMASK, &inherited_mask_, nullptr);
    execvpe(arguments[0], arguments.data(), variables.data());
    return errno;
  };
  // Under a limit on descriptors or processes the command takes our place, and there is no summary.
  const auto give_way = [&] {
    DismissWitness();
    return execute();
  };
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return give_way();
  const os::ScopedFd failure(ends[0]);
  os::ScopedFd failure_writer(ends[1]);
  WitnessGot(kForgetAll);  // The command has missed what the group has got so far.
  const pid_t parent = getpid();
  pid_ = fork();
  if (pid_ < 0) return give_way();
  if (pid_ == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);  // The one signal that cannot be passed on.
    if (getppid() != parent) raise(SIGKILL);
    const int error = execute();
    _exit(write(failure_writer.get(), &error, sizeof error) < 0 ? 1 : kNotFound);
  }
  failure_writer.Reset();
  int error = 0;
  while (read(failure.get(), &error, sizeof error) < 0 && errno == EINTR) continue;
  return error;
}

void Child::PassOn(const siginfo_t& info) {
  const int signal = info.si_signo;
  if (signal == SIGCHLD || (info.si_code <= 0 && info.si_pid == getpid())) return;
  interrupted_ |= signal == SIGTERM || signal == SIGINT || signal == SIGHUP;
  if (WitnessGot(signal) && getpgid(pid_) == getpgrp()) return;
  info.si_code == SI_QUEUE ? sigqueue(pid_, signal, info.si_value) : kill(pid_, signal);
}

int Child::Wait() {
  siginfo_t end{};
  while (waitid(P_PID, pid_, &end, WEXITED | WNOHANG | WNOWAIT) == 0 && end.si_pid == 0) {
    siginfo_t info{};
    if (sigwaitinfo(&handled_, &info) > 0) PassOn(info);
  }
  // The signals so far were meant for the command. From now on Ctrl-C ends the wait for its dumps.
  constexpr timespec kNow{};
  for (int signal = 0; (signal = sigtimedwait(&handled_, nullptr, &kNow)) > 0;) {
    interrupted_ |= signal == SIGTERM || signal == SIGINT || signal == SIGHUP;
  }
  Unblock(SIGINT);
  return end.si_code == CLD_EXITED ? W_EXITCODE(end.si_status, 0) : W_EXITCODE(0, end.si_status);
}

void Child::DismissWitness() {
  if (witness_pid_ > 0 && kill(witness_pid_, SIGKILL) == 0) waitpid(witness_pid_, nullptr, 0);
  witness_pid_ = 0;
}

void Child::EndLikewise(int wait_status) {
  if (pid_ > 0) waitpid(pid_, nullptr, 0);
  DismissWitness();
  if (WIFSIGNALED(wait_status)) {
    const int signal = WTERMSIG(wait_status);
    prctl(PR_SET_DUMPABLE, 0);  // Our core would replace the command's.
    std::signal(signal, SIG_DFL);
    Unblock(signal);
    raise(signal);
    _exit(128 + signal);  // The first process of a container cannot signal itself.
  }
  _exit(WEXITSTATUS(wait_status));
}

}  // namespace uctrace::cli
