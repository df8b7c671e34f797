// The segment's tables on the process itself. The rules of abi.h apply.
#pragma once

#include <cstdint>

namespace uctrace::abi {

inline constexpr uint32_t kOutputBytes = 8192;

// Standard output, then standard error. Any thread writes, and a reader takes it as it is.
struct OutputRow {
  uint64_t written;        // Counter: all bytes ever. Byte n lies at n % kOutputBytes.
  uint64_t time;           // Word: of the newest.
  uint64_t before_signal;  // Word: `written` when CrashRow's signal came.
  uint64_t reserved;
  char text[kOutputBytes];
};

// A line of Python. Texts end with a NUL, and a path that is too long keeps its end.
struct ScriptFrame {
  uint32_t line;
  char function[60];
  char file[192];
};
static_assert(sizeof(ScriptFrame) == 256);

inline constexpr uint32_t kMaxScriptFrames = 32;

enum class ExceptionState : uint32_t {
  kOver = 0,
  kOpen = 1,      // It is unwinding, or a handler has it.
  kUncaught = 2,  // It has ended a Python script.
};

// The newest exception of C++ or Python.
struct ExceptionRow {
  uint32_t sequence;
  ExceptionState state;  // Word.
  int32_t tid;
  uint32_t call;  // The number of the thread's last MPI call before it.
  uint64_t time;
  uint32_t stack;  // C++: a site without an op, whose frames begin in the runtime; 0 if unknown.
  uint32_t is_mangled;  // 1 for a type of C++.
  ScriptFrame place;    // Python: where it was raised.
  char type[160];
  char text[320];
};
static_assert(sizeof(ExceptionRow) == 768);

}  // namespace uctrace::abi
