#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <utility>

#include "agent/core/recording.h"
#include "agent/crash/crash.h"
#include "agent/crash/note.h"
#include "recorder/scoped_lock.h"

namespace uctrace::agent::crash {
namespace {

constexpr std::array kFatalSignals = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP, SIGSYS};

pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

// The program may have gone in front of an interim handler and chain to it, so the two sets differ.
enum Set : uint8_t { kInterim, kLasting };
std::array<bool, 2> installed;
std::array<std::array<struct sigaction, NSIG>, 2> previous;
bool interim_over = false;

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

template <Set kSet>
void OnFatalSignal(int signal, siginfo_t* info, void* raw_context) {
  const struct sigaction& before = previous[kSet][signal];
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

template <Set kSet>
void Install() {
  // Going in front a second time would make a loop with a handler that chains to the first.
  if (installed[kSet] || !IsRecording()) return;
  installed[kSet] = true;
  for (const int signal : kFatalSignals) {
    struct sigaction& before = previous[kSet][signal];
    if (sigaction(signal, nullptr, &before) != 0 || before.sa_handler == SIG_IGN) continue;
    struct sigaction ours = before;  // Keeps the mask and flags that the handler relies on.
    if (before.sa_handler == SIG_DFL) ours.sa_flags = 0;
    ours.sa_sigaction = OnFatalSignal<kSet>;
    ours.sa_flags |= SA_SIGINFO | SA_ONSTACK;
    sigaction(signal, &ours, nullptr);
  }
  Log("noting fatal signals");
}

}  // namespace

void InstallHandlers() {
  WithdrawInterimHandlers();
  const recorder::ScopedLock lock(mutex);
  Install<kLasting>();
}

void InstallInterimHandlers() {
  const recorder::ScopedLock lock(mutex);
  if (!interim_over) Install<kInterim>();
}

void WithdrawInterimHandlers() {
  const recorder::ScopedLock lock(mutex);
  if (std::exchange(interim_over, true) || !installed[kInterim]) return;
  for (const int signal : kFatalSignals) {
    struct sigaction now {};
    if (sigaction(signal, nullptr, &now) == 0 && now.sa_sigaction == OnFatalSignal<kInterim>) {
      sigaction(signal, &previous[kInterim][signal], nullptr);
    }
  }
}

}  // namespace uctrace::agent::crash
