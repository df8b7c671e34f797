// Stands between the kernel and the program's handlers, unseen by the program.
//
// Each distinct handler gets a trampoline of its own, for good. So the kernel's entry alone says
// which handler is meant: there is no table to keep in step with other threads or with the child of
// a vfork, and a library that bypasses the wrappers can save and restore what it finds.
#include "agent/layers/process/signals.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csetjmp>
#include <csignal>
#include <utility>

#include "agent/layers/process/libc.h"
#include "agent/layers/process/note.h"
#include "agent/layers/process/process.h"
#include "agent/layers/process/python.h"
#include "agent/runtime/recording.h"
#include "model/facts.h"
#include "recorder/thread_id.h"

namespace uctrace::agent::process {

// glibc's own, which neither UCX nor a sanitizer replaces.
extern "C" int KernelAction(int, const struct sigaction*, struct sigaction*) asm("__sigaction");

namespace {

using Handler = void (*)(int, siginfo_t*, void*);
using PlainHandler = void (*)(int);

constexpr std::array kFaults = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP, SIGSYS};
constexpr std::array kTerminations = {SIGTERM, SIGINT, SIGHUP, SIGXCPU};
constexpr std::array kOthers = {SIGQUIT, SIGPIPE, SIGXFSZ, SIGALRM, SIGUSR1, SIGUSR2};

bool IsAmong(const auto& signals, int signal) { return std::ranges::count(signals, signal) != 0; }

// What the program asked for. A null handler is SIG_DFL.
struct Disposition {
  std::atomic<bool> ready{false};
  Handler handler = nullptr;
  int flags = 0;
};
std::array<Disposition, 64> dispositions;
std::atomic<size_t> dispositions_taken{0};
std::atomic<pid_t> watched_pid{0};

// The innermost handler of the program that a thread is in. It lies on that handler's stack.
struct Delivery {
  const siginfo_t* info;
  const ucontext_t* context;
  const Delivery* outer;
};
[[gnu::tls_model("initial-exec")]] constinit thread_local const Delivery* delivery = nullptr;

// The kernel puts a signal's details on the handler's stack.
bool IsInFramesAbove(uintptr_t frame, const void* pointer) {
  constexpr uintptr_t kFarthest = 1 << 20;
  return reinterpret_cast<uintptr_t>(pointer) - frame < kFarthest;
}

[[gnu::always_inline]] inline uintptr_t Here() {
  return reinterpret_cast<uintptr_t>(__builtin_frame_address(0));
}

// A handler may have been left unseen, by setcontext.
const Delivery* DeliveryAbove(uintptr_t frame) {
  return IsInFramesAbove(frame, delivery) ? delivery : nullptr;
}

bool TryQueue(int signal, siginfo_t* info) {
  return syscall(SYS_rt_tgsigqueueinfo, getpid(), recorder::ThreadId(), signal, info) == 0;
}

bool TryReplace(int signal, const struct sigaction& found, const struct sigaction& wanted) {
  struct sigaction replaced {};
  if (KernelAction(signal, &wanted, &replaced) != 0) return false;
  if (replaced.sa_handler == found.sa_handler) return true;
  KernelAction(signal, &replaced, nullptr);  // Another thread has set it meanwhile.
  return false;
}

// The signal arrives again, unchanged, when the handler returns: the process then dies as it would
// have, and its core dump shows the fault.
void DieAsWithoutHandler(int signal, siginfo_t* info) {
  const struct sigaction standard {};
  KernelAction(signal, &standard, nullptr);
  if (!TryQueue(signal, info)) raise(signal);
}

bool IsOnAlternateStack(const ucontext_t& context) {
  const auto here = reinterpret_cast<uintptr_t>(&context);
  return here - reinterpret_cast<uintptr_t>(context.uc_stack.ss_sp) < context.uc_stack.ss_size;
}

Handler TrampolineOf(const Disposition& own);

// Sets or clears SA_ONSTACK for SIGSEGV, unless the program has changed its handler.
bool TryUseAlternateStack(const Disposition& own, bool use) {
  struct sigaction found {};
  if (KernelAction(SIGSEGV, nullptr, &found) != 0) return false;
  const bool expired = !use && (own.flags & SA_RESETHAND) != 0 && found.sa_handler == SIG_DFL;
  if (found.sa_sigaction != TrampolineOf(own) && !expired) return false;
  struct sigaction changed = found;
  changed.sa_sigaction = TrampolineOf(own);
  changed.sa_flags = use ? found.sa_flags | SA_ONSTACK : found.sa_flags & ~SA_ONSTACK;
  return TryReplace(SIGSEGV, found, changed);
}

// SIGSEGV arrives on the alternate stack, or an overflow would leave no note. A handler that did
// not ask for that stack may not fit on it, so the signal is delivered once more without it.
bool TryDeliverOnThreadsStack(siginfo_t* info, const ucontext_t& context, const Disposition& own) {
  [[gnu::tls_model("initial-exec")]] static constinit thread_local bool is_second = false;
  if (std::exchange(is_second, false)) {
    TryUseAlternateStack(own, true);
    return false;
  }
  if (!IsOnAlternateStack(context) || sigismember(&context.uc_sigmask, SIGSEGV) == 1 ||
      !TryUseAlternateStack(own, false)) {
    return false;
  }
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &before);
  is_second = TryQueue(SIGSEGV, info);
  if (!is_second) pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return is_second;
}

// UCX's and Open MPI's handlers raise the signal again and return. That is no recovery.
bool IsPending(int signal) {
  sigset_t pending;
  return sigpending(&pending) == 0 && sigismember(&pending, signal) == 1;
}

void Watch(int signal, const Disposition* expired = nullptr);

// Also runs when an exception leaves the handler.
class ScopedDelivery {
 public:
  ScopedDelivery(const siginfo_t& info, const ucontext_t& context, const Delivery* outer)
      : own_{&info, &context, outer}, signal_(info.si_signo) {
    delivery = &own_;
  }
  ~ScopedDelivery() {
    const int saved = errno;
    delivery = own_.outer;
    if (IsNoted(signal_)) NoteHandlerLeft(/*passed_on=*/IsPending(signal_));
    errno = saved;
  }
  ScopedDelivery(const ScopedDelivery&) = delete;
  ScopedDelivery& operator=(const ScopedDelivery&) = delete;

 private:
  Delivery own_;
  int signal_;
};

// Programs handle the other signals as a matter of course, and theirs are noted only if the handler
// then ends the process.
void Note(const siginfo_t& info, const ucontext_t& context, const Delivery* outer, bool handled) {
  const int signal = info.si_signo;
  const bool raised = info.si_code <= 0 && info.si_pid == getpid();
  // A small stack of the program's has no room for the start of a recording.
  const bool has_room = !IsOnAlternateStack(context) || context.uc_stack.ss_size >= 64 << 10;
  if (!handled && has_room) StartRecordingOfEarlyEnd();
  if (IsAmong(kTerminations, signal)) NoteTermination(info);
  if (outer != nullptr && raised && !handled) {
    NoteSignal(*outer->info, *outer->context, /*in_handler=*/true);
  } else if (!handled || signal == SIGTERM || IsAmong(kFaults, signal)) {
    NoteSignal(info, context, /*in_handler=*/outer != nullptr);
  }
}

[[gnu::noinline]] void OnSignal(int signal, siginfo_t* info, void* raw_context,
                                const Disposition& own) {
  siginfo_t unknown{};
  unknown.si_signo = signal;
  unknown.si_code = SI_KERNEL;
  // A handler that has only the number, and chains to this one, passes whatever its registers held.
  if (!IsInFramesAbove(Here(), info) || !IsInFramesAbove(Here(), raw_context)) {
    if (own.handler == nullptr) return DieAsWithoutHandler(signal, &unknown);
    return own.handler(signal, info, raw_context);
  }
  const int saved = errno;
  // The kernel leaves `info` unfilled if this handler was put back without SA_SIGINFO.
  siginfo_t* known = info->si_signo == signal ? info : &unknown;
  auto& context = *static_cast<ucontext_t*>(raw_context);
  // A handler that did not ask for the alternate stack would not have run after an overflow.
  const bool handled =
      own.handler != nullptr && ((own.flags & SA_ONSTACK) != 0 || signal != SIGSEGV ||
                                 !IsOnAlternateStack(context) || !IsStackExhausted(context));
  if (handled && signal == SIGSEGV && (own.flags & SA_ONSTACK) == 0 &&
      TryDeliverOnThreadsStack(known, context, own)) {
    errno = saved;
    return;
  }
  const Delivery* outer = DeliveryAbove(StackPointerOf(context));
  Note(*known, context, outer, handled);
  if (!handled) {
    sigdelset(&context.uc_sigmask, signal);  // Only sigsuspend or its kin may have let it through.
    DieAsWithoutHandler(signal, known);
    errno = saved;
    return;
  }
  if ((own.flags & SA_RESETHAND) != 0) Watch(signal, &own);
  errno = saved;
  const ScopedDelivery scope(*known, context, outer);
  own.handler(signal, info, raw_context);  // A plain handler ignores the extra arguments.
}

template <size_t kIndex>
void Trampoline(int signal, siginfo_t* info, void* context) {
  OnSignal(signal, info, context, dispositions[kIndex]);
}

constexpr auto kTrampolines = []<size_t... kIndex>(std::index_sequence<kIndex...>) {
  return std::array<Handler, sizeof...(kIndex)>{Trampoline<kIndex>...};
}
(std::make_index_sequence<std::tuple_size_v<decltype(dispositions)>>());

Handler TrampolineOf(const Disposition& own) { return kTrampolines[&own - dispositions.data()]; }

const Disposition* DispositionBehind(Handler handler) {
  const auto* found = std::ranges::find(kTrampolines, handler);
  return found == kTrampolines.end() ? nullptr : &dispositions[found - kTrampolines.begin()];
}

// Null once all are taken.
Handler TrampolineFor(Handler handler, int flags) {
  for (size_t i = 0; i < dispositions.size(); ++i) {
    const Disposition& one = dispositions[i];
    if (one.ready && one.handler == handler && one.flags == flags) return kTrampolines[i];
  }
  const size_t index = dispositions_taken++;
  if (index >= dispositions.size()) return nullptr;
  dispositions[index].handler = handler;
  dispositions[index].flags = flags;
  dispositions[index].ready = true;
  return kTrampolines[index];
}

// To what the program would have been told without the agent.
void Unwrap(struct sigaction& action) {
  constexpr int kAdded = SA_SIGINFO | SA_ONSTACK;
  const Disposition* own = DispositionBehind(action.sa_sigaction);
  if (own == nullptr) return;
  action.sa_sigaction = own->handler;
  action.sa_flags =
      own->handler == nullptr ? own->flags : (action.sa_flags & ~kAdded) | (own->flags & kAdded);
}

// `expired` is what the kernel has just reset to SIG_DFL, leaving the trampoline's flags.
void Watch(int signal, const Disposition* expired) {
  if ((!IsAmong(kFaults, signal) && !IsAmong(kTerminations, signal) && !IsAmong(kOthers, signal)) ||
      watched_pid != getpid()) {
    return;
  }
  struct sigaction found {};
  if (KernelAction(signal, nullptr, &found) != 0 || found.sa_handler == SIG_IGN ||
      DispositionBehind(found.sa_sigaction) != nullptr) {
    return;
  }
  const bool standard = found.sa_handler == SIG_DFL;
  // The first process of a pid namespace is not even interrupted by a signal that it leaves alone.
  if (standard && getpid() == 1 && !IsAmong(kFaults, signal)) return;
  struct sigaction ours = found;  // Keeps the mask and flags that the handler relies on.
  ours.sa_sigaction = TrampolineFor(
      found.sa_sigaction, standard && expired != nullptr ? expired->flags : found.sa_flags);
  if (ours.sa_sigaction == nullptr) return;
  if (standard) ours.sa_flags = SA_ONSTACK | SA_RESTART;
  ours.sa_flags |= SA_SIGINFO | (signal == SIGSEGV ? SA_ONSTACK : 0);
  TryReplace(signal, found, ours);
}

// The kernel shows only that the agent handles it. A fact takes a lock, which a signal handler must
// not, and a handler runs with a signal blocked.
void NoteAlarmHandler() {
  static constinit std::atomic<bool> noted{false};
  struct sigaction found {};
  if (noted || watched_pid != getpid() || !IsRecording() ||
      KernelAction(SIGALRM, nullptr, &found) != 0)
    return;
  Unwrap(found);
  sigset_t blocked;
  sigemptyset(&blocked);
  if (found.sa_handler == SIG_DFL || found.sa_handler == SIG_IGN ||
      DeliveryAbove(Here()) != nullptr || pthread_sigmask(SIG_BLOCK, nullptr, &blocked) != 0 ||
      sigisemptyset(&blocked) == 0) {
    return;
  }
  if (!noted.exchange(true)) SetFact(fact::kAlarmHandler, "1");
}

void AfterSetting(int signal) {
  const int saved = errno;
  Watch(signal);
  if (signal == SIGALRM) NoteAlarmHandler();
  if (signal == SIGPIPE) python::StartIfLaunched();  // A starting interpreter ignores it.
  errno = saved;
}

PlainHandler AfterSetting(int signal, PlainHandler old) {
  struct sigaction action {};
  action.sa_handler = old;
  Unwrap(action);
  if (old != SIG_ERR) AfterSetting(signal);
  return action.sa_handler;
}

// A jump out of a handler means that the program has dealt with the signal.
void BeforeJump() {
  if (delivery == nullptr) [[likely]]
    return;
  delivery = nullptr;
  NoteHandlerLeft(/*passed_on=*/false);
}

constinit Libc<int(int, const struct sigaction*, struct sigaction*)> next_sigaction("sigaction");
constinit Libc<PlainHandler(int, PlainHandler)> next_signal("signal"),
    next_sysv_signal("__sysv_signal"), next_sigset("sigset");
constinit Libc<void(void*, int)> next_longjmp("longjmp"), next_siglongjmp("siglongjmp"),
    next_plain_longjmp("_longjmp"), next_checked_longjmp("__longjmp_chk");

[[gnu::constructor]] void Resolve() {
  ResolveAll(next_sigaction, next_signal, next_sysv_signal, next_sigset, next_longjmp,
             next_siglongjmp, next_plain_longjmp, next_checked_longjmp);
}

}  // namespace

void WatchSignals() {
  watched_pid = getpid();
  for (int signal = 1; signal < SIGRTMIN; ++signal) Watch(signal);
  NoteAlarmHandler();
}

bool IsInWatchedHandler() { return DeliveryAbove(Here()) != nullptr; }

bool TryNoteHandledSignal() {
  const Delivery* current = DeliveryAbove(Here());
  if (current != nullptr) NoteSignal(*current->info, *current->context, /*in_handler=*/true);
  return current != nullptr;
}

// Each passes its arguments on unchanged, since UCX has these too and may refuse the handler.
UCTRACE_INTERPOSE(int, sigaction,
                  (int signal, const struct sigaction* action, struct sigaction* old)) {
  const int result = (*next_sigaction)(signal, action, old);
  if (result == 0 && old != nullptr) Unwrap(*old);
  if (result == 0 && action != nullptr) AfterSetting(signal);
  return result;
}

#define UCTRACE_SETTER(symbol, next)                                            \
  UCTRACE_INTERPOSE(PlainHandler, symbol, (int signal, PlainHandler handler)) { \
    return AfterSetting(signal, (*(next))(signal, handler));                    \
  }
UCTRACE_SETTER(signal, next_signal)
UCTRACE_SETTER(bsd_signal, next_signal)
UCTRACE_SETTER(sysv_signal, next_sysv_signal)
UCTRACE_SETTER(__sysv_signal, next_sysv_signal)
UCTRACE_SETTER(sigset, next_sigset)

#define UCTRACE_JUMP(symbol, next)                             \
  UCTRACE_INTERPOSE(void, symbol, (void* target, int value)) { \
    BeforeJump();                                              \
    (*(next))(target, value);                                  \
  }
UCTRACE_JUMP(longjmp, next_longjmp)
UCTRACE_JUMP(siglongjmp, next_siglongjmp)
UCTRACE_JUMP(_longjmp, next_plain_longjmp)
UCTRACE_JUMP(__longjmp_chk, next_checked_longjmp)

}  // namespace uctrace::agent::process
