// Crashes in the way that its argument names. Its handler saves what the agent would, in the files
// "registers", "stack" and "maps", and then lets it die.
#include <fcntl.h>
#include <ucontext.h>
#include <unistd.h>

#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <ctime>
#include <string_view>
#include <thread>

#define KEEP __attribute__((noinline))

namespace victim {

volatile int sink;
int* volatile nowhere;
void (*volatile target)();

int Create(const char* name) { return open(name, O_WRONLY | O_CREAT | O_TRUNC, 0600); }

void Save(int fd, const void* bytes, size_t size) {
  if (write(fd, bytes, size) < 0) _exit(1);
}

void SaveAndDie(int signal, siginfo_t*, void* context) {
  const mcontext_t& machine = static_cast<ucontext_t*>(context)->uc_mcontext;
  const int registers = Create("registers");
#if defined(__x86_64__)
  for (const int name :
       {REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8, REG_R9,
        REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP}) {
    Save(registers, &machine.gregs[name], sizeof(uint64_t));
  }
  const uint64_t sp = machine.gregs[REG_RSP];
#else
  Save(registers, machine.regs, 33 * sizeof(uint64_t));  // sp and pc follow x30.
  const uint64_t sp = machine.sp;
#endif

  // The window's address, then its bytes. write() fails where reading would fault.
  constexpr uint64_t kPage = 4096;
  const int stack = Create("stack");
  const auto save_page = [&](uint64_t address) {
    return write(stack, reinterpret_cast<void*>(address), kPage) == kPage;
  };
  uint64_t start = (sp - 128) / kPage * kPage;
  lseek(stack, sizeof start, SEEK_SET);
  while (!save_page(start)) start += kPage;
  for (uint64_t page = 1; page < 32 && save_page(start + page * kPage);) ++page;
  lseek(stack, 0, SEEK_SET);
  Save(stack, &start, sizeof start);

  const int from = open("/proc/self/maps", O_RDONLY);
  const int to = Create("maps");
  char text[kPage];
  for (ssize_t size = 0; (size = read(from, text, sizeof text)) > 0;) Save(to, text, size);
  raise(signal);
}

void Watch() {
  static char memory[1 << 16];
  const stack_t stack{.ss_sp = memory, .ss_size = sizeof memory};
  sigaltstack(&stack, nullptr);
  struct sigaction action {};
  action.sa_sigaction = SaveAndDie;
  action.sa_flags = static_cast<int>(SA_SIGINFO | SA_ONSTACK | SA_RESETHAND);
  for (const int signal : {SIGSEGV, SIGABRT}) sigaction(signal, &action, nullptr);
}

// Each function does something after its call, which an optimiser would otherwise make a jump.

__attribute__((always_inline)) inline void Store(int value) {
  *nowhere = value;  // @store
}

KEEP void Fault(int value) {
  Store(value);  // @fault
  sink = 1;
}

KEEP void Abort() {
  abort();  // @abort
}

KEEP void CallPointer() {
  target();  // @call-pointer
  sink = 2;
}

KEEP void Recurse(int depth) {
  volatile int frame[16] = {depth};
  if (sink >= 0) Recurse(depth + 1);  // @recurse
  sink = frame[0];
}

KEEP void Handler(int signal) {
  Fault(signal);  // @handler
  sink = 3;
}

KEEP void Trap() {
  sink = 4;
  __builtin_trap();  // @trap
}

KEEP void FaultInVdso() {
  clock_getres(CLOCK_MONOTONIC, reinterpret_cast<timespec*>(8));  // @vdso
  sink = 5;
}

KEEP void Crash(const char* argument) {
  const std::string_view how = argument;
  static char data[16];
  if (how == "wild-call") target = reinterpret_cast<void (*)()>(0x1000);
  if (how == "data-call") target = reinterpret_cast<void (*)()>(data);
  for (const int trap : {SIGILL, SIGTRAP}) signal(trap, Handler);

  if (how == "fault") Fault(sink);           // @crash-fault
  if (how == "abort") Abort();               // @crash-abort
  if (how.ends_with("call")) CallPointer();  // @crash-call
  if (how == "overflow") Recurse(0);
  if (how == "handler") Trap();  // @crash-trap
  if (how == "vdso") FaultInVdso();
  sink = 6;
}

}  // namespace victim

int main(int, char** argv) {
  if (std::string_view(argv[1]) == "thread") {
    std::thread([] {
      victim::Watch();
      victim::Fault(victim::sink);  // @thread
      victim::sink = 7;
    }).join();
  }
  victim::Watch();
  victim::Crash(argv[1]);  // @main
  return 0;
}
