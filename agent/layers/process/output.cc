// Keeps a copy of the newest standard output and error. Each wrapper first makes the program's own
// call, unchanged, and takes no lock. stdio's writes do not pass through `write`.
#include "agent/layers/process/output.h"

#include <pthread.h>
#include <sys/uio.h>

#include <cerrno>
#include <csignal>
#include <cstdarg>
#include <cstdio>
#include <cstring>
#include <span>
#include <utility>

#include "agent/layers/process/libc.h"
#include "agent/layers/process/memory.h"
#include "agent/layers/process/process.h"
#include "recorder/abi_process.h"
#include "recorder/clock.h"

namespace uctrace::agent::process {
namespace {

using abi::kOutputBytes;

std::atomic<abi::OutputRow*> rows{nullptr};

// Where glibc leaves the message of a failed assert, or of its own checks of the heap.
struct AbortMessage {
  unsigned size;
  char text[1];
};
AbortMessage** abort_message = nullptr;

[[gnu::always_inline]] inline bool IsKept(int fd) {
  return static_cast<unsigned>(fd - 1) < 2 && rows.load(std::memory_order_relaxed) != nullptr;
}

// A stream in memory has no descriptor, and its field may hold anything.
[[gnu::always_inline]] inline bool IsKept(const FILE* stream) {
  constexpr int kIsFile = 0x2000;
  return stream != nullptr && IsKept(stream->_fileno) && (stream->_flags & kIsFile) != 0;
}

void Keep(int fd, const void* bytes, size_t size) {
  abi::OutputRow* both = rows.load(std::memory_order_acquire);
  if (both == nullptr || size == 0) return;
  abi::OutputRow& row = both[fd - 1];
  const size_t kept = std::min<size_t>(size, kOutputBytes);
  const char* text = static_cast<const char*>(bytes) + size - kept;
  const size_t at = (recorder::AddShared(row.written, size) - kept) % kOutputBytes;
  const size_t before_wrap = std::min(kept, kOutputBytes - at);
  memcpy(row.text + at, text, before_wrap);
  if (kept > before_wrap) memcpy(row.text, text + before_wrap, kept - before_wrap);
  recorder::Store(row.time, recorder::ReadTicks(segment.header().clock));
}

void KeepText(int fd, const char* text) { Keep(fd, text, strlen(text)); }

// `error` is the errno that the first formatting saw, for %m.
[[gnu::noinline]] void FormatAgain(int fd, size_t size, int error, const char* format,
                                   va_list arguments) {
  static char large[kOutputBytes];
  static std::atomic<bool> taken{false};
  char small[256];  // The stack may be a fiber's.
  const bool is_large = size >= sizeof small && !taken.exchange(true);
  const std::span<char> buffer = is_large ? std::span<char>(large) : small;
  const int saved = std::exchange(errno, error);
  if (vsnprintf(buffer.data(), buffer.size(), format, arguments) > 0) {
    Keep(fd, buffer.data(), strnlen(buffer.data(), size));
    if (size >= buffer.size()) KeepText(fd, "...\n");
  }
  errno = saved;
  if (is_large) taken = false;
}

// Unless the call flushes, its text is still in the stream's buffer, and need not be made twice.
template <typename Print>
[[gnu::noinline]] int PrintAndKeep(int fd, const FILE* stream, const char* format,
                                   va_list arguments, Print print) {
  va_list again;
  va_copy(again, arguments);
  const int error = errno;
  const char* before = stream != nullptr ? stream->_IO_write_ptr : nullptr;
  const int size = print(arguments);
  if (size > 0 && before != nullptr && stream->_IO_write_ptr == before + size) {
    Keep(fd, before, size);
  } else if (size > 0) {
    FormatAgain(fd, size, error, format, again);
  }
  va_end(again);
  return size;
}

constinit Libc<int(FILE*, const char*, va_list)> next_vfprintf("vfprintf");
constinit Libc<int(FILE*, int, const char*, va_list)> next_vfprintf_chk("__vfprintf_chk");
constinit Libc<int(int, const char*, va_list)> next_vdprintf("vdprintf");
constinit Libc<int(int, int, const char*, va_list)> next_vdprintf_chk("__vdprintf_chk");
constinit Libc<ssize_t(int, const void*, size_t)> next_write("write");
constinit Libc<ssize_t(int, const iovec*, int)> next_writev("writev");
constinit Libc<size_t(const void*, size_t, size_t, FILE*)> next_fwrite("fwrite"),
    next_fwrite_unlocked("fwrite_unlocked");
constinit Libc<int(const char*, FILE*)> next_fputs("fputs"), next_fputs_unlocked("fputs_unlocked");
constinit Libc<int(int, FILE*)> next_putc("putc"), next_putc_unlocked("putc_unlocked");
constinit Libc<int(FILE*, int)> next_overflow("__overflow");
constinit Libc<int(const char*)> next_puts("puts");
constinit Libc<void(const char*)> next_perror("perror");

[[gnu::constructor]] void Resolve() {
  ResolveAll(next_vfprintf, next_vfprintf_chk, next_vdprintf, next_vdprintf_chk, next_write,
             next_writev, next_fwrite, next_fwrite_unlocked, next_fputs, next_fputs_unlocked,
             next_putc, next_putc_unlocked, next_overflow, next_puts, next_perror);
}

// `flag` is that of the _chk forms, if there is one.
template <typename Function, typename Target, typename... Flag>
[[gnu::always_inline]] inline int Print(Libc<Function>& next, Target target, const char* format,
                                        va_list arguments, Flag... flag) {
  if (!IsKept(target)) [[likely]]
    return (*next)(target, flag..., format, arguments);
  const auto print = [=, &next](va_list list) { return (*next)(target, flag..., format, list); };
  if constexpr (std::is_same_v<Target, int>) {
    return PrintAndKeep(target, nullptr, format, arguments, print);
  } else {
    return PrintAndKeep(target->_fileno, target, format, arguments, print);
  }
}

// `keep` is told the descriptor and the result.
template <typename Call, typename KeepIt>
[[gnu::always_inline]] inline auto Put(const FILE* stream, Call call, KeepIt keep) {
  if (!IsKept(stream)) [[likely]]
    return call();
  const auto result = call();
  keep(stream->_fileno, result);
  return result;
}

void KeepCharacter(int fd, int result) {
  const auto character = static_cast<char>(result);
  if (result != EOF) Keep(fd, &character, 1);
}

}  // namespace

void KeepOutput() {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, [] {
    const ScopedQuiet quiet;
    abort_message = static_cast<AbortMessage**>(dlsym(RTLD_NEXT, "__abort_msg"));
    rows = TryReserve<abi::OutputRow>(abi::Table::kOutput, 2);
  });
}

void StopKeepingOutput() { rows = nullptr; }

void MarkOutputAtSignal(int signal) {
  abi::OutputRow* both = rows;
  if (both == nullptr) return;
  if (signal == SIGABRT && abort_message != nullptr && *abort_message != nullptr) {
    KeepText(STDERR_FILENO, (*abort_message)->text);
  }
  for (abi::OutputRow& row : std::span(both, 2)) {
    recorder::Store(row.before_signal, recorder::Load(row.written));
  }
}

// Defines both the form with a va_list and the one with an ellipsis.
#define UCTRACE_PRINTF(symbol, list_symbol, next, target, flag, ...)                     \
  UCTRACE_INTERPOSE(int, list_symbol,                                                    \
                    (__VA_ARGS__ __VA_OPT__(, ) const char* format, va_list list)) {     \
    return Print(next, target, format, list flag);                                       \
  }                                                                                      \
  UCTRACE_INTERPOSE(int, symbol, (__VA_ARGS__ __VA_OPT__(, ) const char* format, ...)) { \
    va_list list;                                                                        \
    va_start(list, format);                                                              \
    const int result = Print(next, target, format, list flag);                           \
    va_end(list);                                                                        \
    return result;                                                                       \
  }
#define UCTRACE_FLAG , flag
UCTRACE_PRINTF(printf, vprintf, next_vfprintf, stdout, )
UCTRACE_PRINTF(fprintf, vfprintf, next_vfprintf, stream, , FILE* stream)
UCTRACE_PRINTF(dprintf, vdprintf, next_vdprintf, fd, , int fd)
UCTRACE_PRINTF(__printf_chk, __vprintf_chk, next_vfprintf_chk, stdout, UCTRACE_FLAG, int flag)
UCTRACE_PRINTF(__fprintf_chk, __vfprintf_chk, next_vfprintf_chk, stream, UCTRACE_FLAG, FILE* stream,
               int flag)
UCTRACE_PRINTF(__dprintf_chk, __vdprintf_chk, next_vdprintf_chk, fd, UCTRACE_FLAG, int fd, int flag)

#define UCTRACE_FWRITE(symbol)                                                      \
  UCTRACE_INTERPOSE(size_t, symbol,                                                 \
                    (const void* items, size_t size, size_t count, FILE* stream)) { \
    return Put(                                                                     \
        stream, [=] { return (*next_##symbol)(items, size, count, stream); },       \
        [=](int fd, size_t written) { Keep(fd, items, size* written); });           \
  }
UCTRACE_FWRITE(fwrite)
UCTRACE_FWRITE(fwrite_unlocked)

#define UCTRACE_FPUTS(symbol)                                        \
  UCTRACE_INTERPOSE(int, symbol, (const char* text, FILE* stream)) { \
    return Put(                                                      \
        stream, [=] { return (*next_##symbol)(text, stream); },      \
        [=](int fd, int result) {                                    \
          if (result != EOF) KeepText(fd, text);                     \
        });                                                          \
  }
UCTRACE_FPUTS(fputs)
UCTRACE_FPUTS(fputs_unlocked)

#define UCTRACE_PUTC(symbol, next, target, ...)                                \
  UCTRACE_INTERPOSE(int, symbol, (int character __VA_OPT__(, ) __VA_ARGS__)) { \
    return Put(                                                                \
        target, [=] { return (*(next))(character, target); }, KeepCharacter);  \
  }
UCTRACE_PUTC(putc, next_putc, stream, FILE* stream)
UCTRACE_PUTC(fputc, next_putc, stream, FILE* stream)
UCTRACE_PUTC(_IO_putc, next_putc, stream, FILE* stream)
UCTRACE_PUTC(putchar, next_putc, stdout)
UCTRACE_PUTC(putc_unlocked, next_putc_unlocked, stream, FILE* stream)
UCTRACE_PUTC(fputc_unlocked, next_putc_unlocked, stream, FILE* stream)
UCTRACE_PUTC(putchar_unlocked, next_putc_unlocked, stdout)

// The inline form of putc_unlocked comes here, unless it finds room in a full buffer.
UCTRACE_INTERPOSE(int, __overflow, (FILE * stream, int character)) {
  if (character == EOF) return (*next_overflow)(stream, character);
  return Put(
      stream, [=] { return (*next_overflow)(stream, character); }, KeepCharacter);
}

UCTRACE_INTERPOSE(int, puts, (const char* text)) {
  return Put(
      stdout, [=] { return (*next_puts)(text); },
      [=](int fd, int result) {
        if (result == EOF) return;
        KeepText(fd, text);
        KeepText(fd, "\n");
      });
}

UCTRACE_INTERPOSE(void, perror, (const char* text)) {
  const int error = errno;
  (*next_perror)(text);
  if (!IsKept(stderr)) return;
  const int saved = errno;
  char buffer[128];
  if (text != nullptr && *text != '\0') {
    KeepText(stderr->_fileno, text);
    KeepText(stderr->_fileno, ": ");
  }
  KeepText(stderr->_fileno, strerror_r(error, buffer, sizeof buffer));
  KeepText(stderr->_fileno, "\n");
  errno = saved;
}

UCTRACE_INTERPOSE(ssize_t, write, (int fd, const void* bytes, size_t size)) {
  if (!IsKept(fd)) [[likely]]
    return (*next_write)(fd, bytes, size);
  const ssize_t written = (*next_write)(fd, bytes, size);
  if (written > 0) Keep(fd, bytes, written);
  return written;
}

UCTRACE_INTERPOSE(ssize_t, writev, (int fd, const iovec* parts, int count)) {
  if (!IsKept(fd)) [[likely]]
    return (*next_writev)(fd, parts, count);
  const ssize_t written = (*next_writev)(fd, parts, count);
  for (ssize_t left = written; left > 0; left -= static_cast<ssize_t>((parts++)->iov_len)) {
    Keep(fd, parts->iov_base, std::min<size_t>(parts->iov_len, left));
  }
  return written;
}

}  // namespace uctrace::agent::process
