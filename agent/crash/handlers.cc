#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>

#include "agent/core/recording.h"
#include "agent/crash/crash.h"
#include "agent/crash/note.h"
#include "recorder/scoped_lock.h"

namespace uctrace::agent::crash {
namespace {

constexpr std::array kFatalSignals = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP, SIGSYS};

pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
bool installed = false;
std::array<struct sigaction, NSIG> previous;

// The signal arrives again, unchanged, when the handler returns: the process then dies as it would
// have, and its core dump shows the fault.
void DieAsWithoutHandler(int signal, siginfo_t* info) {
  struct sigaction standard {};
  standard.sa_handler = SIG_DFL;
  sigaction(signal, &standard, nullptr);
  if (syscall(SYS_rt_tgsigqueueinfo, getpid(), gettid(), signal, info) != 0) raise(signal);
}

bool IsOnAlternateStack(const ucontext_t& context) {
  const auto here = reinterpret_cast<uintptr_t>(&context);
  return here - reinterpret_cast<uintptr_t>(context.uc_stack.ss_sp) < context.uc_stack.ss_size;
}

// UCX's and Open MPI's handlers raise the signal again and return. That is no recovery.
bool IsPending(int signal) {
  sigset_t pending;
  return sigpending(&pending) == 0 && sigismember(&pending, signal) == 1;
}

// The kernel puts a signal's details on the handler's stack. A later handler that has only the
// number, and chains to this one, passes whatever its registers held.
[[gnu::always_inline]] inline bool IsInCallersFrames(const void* pointer) {
  constexpr uintptr_t kFarthest = 1 << 20;
  const auto here = reinterpret_cast<uintptr_t>(__builtin_frame_address(0));
  return reinterpret_cast<uintptr_t>(pointer) - here < kFarthest;
}

void OnFatalSignal(int signal, siginfo_t* info, void* raw_context) {
  const struct sigaction& before = previous[signal];
  siginfo_t unknown{};
  unknown.si_signo = signal;
  unknown.si_code = SI_KERNEL;
  if (!IsInCallersFrames(info) || !IsInCallersFrames(raw_context)) {
    if (before.sa_handler == SIG_DFL) return DieAsWithoutHandler(signal, &unknown);
    return before.sa_sigaction(signal, info, raw_context);
  }
  // The kernel leaves `info` unfilled if the program has put this handler back with signal().
  siginfo_t* known = info->si_signo == signal ? info : &unknown;
  const int saved = errno;
  const auto& context = *static_cast<const ucontext_t*>(raw_context);
  const bool noted = NoteSignal(*known, context);
  // A handler that did not ask for the alternate stack would not have run after an overflow.
  const bool handled =
      before.sa_handler != SIG_DFL && ((before.sa_flags & SA_ONSTACK) != 0 || signal != SIGSEGV ||
                                       !IsOnAlternateStack(context) || !IsStackExhausted(context));
  if (!handled) DieAsWithoutHandler(signal, known);
  errno = saved;
  if (!handled) return;
  before.sa_sigaction(signal, info, raw_context);  // A plain handler ignores the extra arguments.
  if (noted && !IsPending(signal)) NoteHandlerReturned();
}

}  // namespace

void InstallHandlers() {
  const recorder::ScopedLock lock(mutex);
  // Going in front a second time would make a loop with a handler that chains to the first.
  if (installed || !IsRecording()) return;
  installed = true;
  for (const int signal : kFatalSignals) {
    struct sigaction& before = previous[signal];
    if (sigaction(signal, nullptr, &before) != 0 || before.sa_handler == SIG_IGN) continue;
    struct sigaction ours = before;  // Keeps the mask and flags that the handler relies on.
    if (before.sa_handler == SIG_DFL) ours.sa_flags = 0;
    ours.sa_sigaction = OnFatalSignal;
    ours.sa_flags |= SA_SIGINFO | SA_ONSTACK;
    sigaction(signal, &ours, nullptr);
  }
  Log("noting fatal signals");
}

}  // namespace uctrace::agent::crash
