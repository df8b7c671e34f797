// Reads CPython's frames and exceptions from memory, without its API, which would need the
// interpreter's lock. It uses only libc and never allocates, so a signal handler may call it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "recorder/abi.h"
#include "recorder/abi_process.h"

namespace uctrace::recorder::python {

// Offsets in CPython's structs on 64-bit machines, from its headers. -1 where there is no such
// field.
struct Layout {
  uint64_t minor;
  int16_t state_thread_id;
  int16_t state_exception;
  int16_t state_to_c_frame;
  int16_t to_frame;
  int16_t frame_caller;
  int16_t frame_code;
  int16_t frame_position;  // A pointer into `bytecode`; without that, an index in units of `unit`.
  int16_t bytecode;
  int16_t unit;
  int16_t file;  // The function's name follows it.
  int16_t first_line;
  int16_t lines;
  int16_t ascii_text;
  int16_t other_text;
  int16_t tuple_items;
};

inline constexpr int kTypeOffset = 8;

const Layout* FindLayout(uint64_t minor);  // Null if it is not known.

struct Position {
  uint64_t code = 0;   // 0 if the frame runs no Python.
  int32_t offset = 0;  // In the bytecode.
};

// `read(address)` gives the eight bytes there, or 0.
template <typename Read>
uint64_t CurrentFrame(const Layout& layout, uint64_t state, const Read& read) {
  if (state != 0 && layout.state_to_c_frame >= 0) state = read(state + layout.state_to_c_frame);
  return state == 0 ? 0 : read(state + layout.to_frame);
}

template <typename Read>
Position PositionOf(const Layout& layout, uint64_t code_type, uint64_t frame, const Read& read) {
  const uint64_t code = frame == 0 ? 0 : read(frame + layout.frame_code) & ~uint64_t{3};  // Tagged.
  if (code == 0 || read(code + kTypeOffset) != code_type) return {};
  const uint64_t position = read(frame + layout.frame_position);
  if (layout.bytecode < 0) return {code, static_cast<int32_t>(position) * layout.unit};
  return {code, static_cast<int32_t>(position - code - layout.bytecode)};
}

class Reader {
 public:
  // Bad addresses only shorten its answers. With `pid` 0 it reads this process directly, which is
  // only for objects that the calling thread is known to hold.
  Reader(const abi::PythonFields& fields, int32_t pid)
      : fields_(fields), layout_(FindLayout(fields.minor)), pid_(pid) {}

  explicit operator bool() const { return layout_ != nullptr; }

  // The PyThreadState of the thread, other than the main one, whose stack holds `pointer`; or 0.
  uint64_t StateOfStack(uint64_t pointer, uint64_t stack_end) const;

  // Innermost first. Returns how many there are.
  size_t ReadFrames(uint64_t state, std::span<abi::ScriptFrame> frames) const;
  void ReadFrame(const Position& position, abi::ScriptFrame& frame) const;

  // The one that an `except`, `finally` or `__exit__` of the thread is running for; or 0.
  uint64_t HandledException(uint64_t state) const;
  // Fills in its type, its text if that is a plain string, and its innermost place in the script.
  void ReadException(uint64_t exception, uint64_t traceback, abi::ExceptionRow& row) const;
  uint64_t TracebackOf(uint64_t exception) const;

  // As UTF-8 with a NUL. A text that is too long keeps its beginning, or else its end.
  void ReadText(uint64_t text, std::span<char> out, bool keep_end = false) const;

 private:
  bool TryCopy(uint64_t address, void* out, size_t size) const;
  uint64_t Word(uint64_t address) const;
  uint32_t LineOf(const Position& position) const;

  abi::PythonFields fields_;
  const Layout* layout_;
  int32_t pid_;
};

}  // namespace uctrace::recorder::python
