#include "recorder/python.h"

#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "model/libraries.h"

namespace uctrace::recorder::python {
namespace {

constexpr std::array<Layout, 6> kLayouts = {{
    {9, 176, 144, -1, 24, 24, 32, 104, -1, 1, 104, 40, 120, 48, 72, 24},
    {10, 176, 144, -1, 24, 24, 32, 96, -1, 2, 104, 40, 120, 48, 72, 24},
    {11, 152, 120, 56, 8, 48, 32, 56, 184, 1, 112, 72, 136, 48, 72, 24},
    {12, 136, 104, 56, 0, 8, 0, 56, 192, 1, 112, 68, 136, 40, 56, 24},
    {13, 152, 120, -1, 72, 8, 0, 56, 200, 1, 112, 68, 136, 40, 56, 24},
    {14, 152, 120, -1, 72, 8, 0, 56, 208, 1, 112, 68, 136, 40, 56, 32},
}};

// These are the same in all versions.
constexpr int kSize = 16;  // Of a string, a tuple or bytes.
constexpr int kTextState = 32;
constexpr int kBytesData = 32;
constexpr int kTypeName = 24;
constexpr int kExceptionArguments = 24;
constexpr int kTracebackNext = 16;
constexpr int kTracebackFrame = 24;
constexpr int kTracebackOffset = 32;
constexpr int kObjectFrame = 24;  // From 3.11, a PyFrameObject points to the real frame.

constexpr int kLongestWalk = 4096;  // Another process's lists may change into loops.

// Returns the bytes written; at most four.
size_t EncodeUtf8(uint32_t point, char* out) {
  if (point < 0x80) {
    *out = static_cast<char>(point);
    return 1;
  }
  const size_t size = point < 0x800 ? 2 : point < 0x10000 ? 3 : 4;
  for (size_t i = size - 1; i > 0; --i, point >>= 6)
    out[i] = static_cast<char>(0x80 | (point & 63));
  *out = static_cast<char>(0xf00 >> size | point);
  return size;
}

// Until 3.10, a table of lines is pairs of steps in the bytecode and in the lines.
template <typename Next>
int32_t StepInPairs(bool ranges, int32_t offset, const Next& next) {
  int32_t step = 0;
  for (int32_t end = 0, length = 0; (length = next()) >= 0;) {
    const auto lines = static_cast<int8_t>(next());
    end += length;
    if (end > offset && !ranges) break;
    if (lines != -128 || !ranges) step += lines;
    if (end > offset) break;
  }
  return step;
}

// From 3.11, an entry begins with a byte that has its top bit set, a form, and a length.
template <typename Next>
int32_t StepInLocations(int32_t offset, const Next& next) {
  int32_t step = 0;
  int32_t end = 0;
  for (int lead = next(); lead >= 0 && end <= offset;) {
    const int form = lead >> 3 & 15;
    end += 2 * ((lead & 7) + 1);
    if (form == 11 || form == 12) step += form - 10;
    if (form == 13 || form == 14) {
      uint32_t zigzag = 0;
      for (int shift = 0, part = 64; part >= 64 && shift < 30; shift += 6) {
        part = next();
        zigzag |= static_cast<uint32_t>(part & 63) << shift;
      }
      step += static_cast<int32_t>(zigzag >> 1) * ((zigzag & 1) != 0 ? -1 : 1);
    }
    do lead = next();
    while (lead >= 0 && lead < 128);
  }
  return step;
}

}  // namespace

const Layout* FindLayout(uint64_t minor) {
  const auto* found = std::ranges::find(kLayouts, minor, &Layout::minor);
  return found == kLayouts.end() ? nullptr : found;
}

bool Reader::TryCopy(uint64_t address, void* out, size_t size) const {
  if (address < 4096) return false;
  if (pid_ == 0) return memcpy(out, reinterpret_cast<const void*>(address), size) != nullptr;
  const iovec local{out, size};
  const iovec remote{reinterpret_cast<void*>(address), size};
  return syscall(SYS_process_vm_readv, pid_, &local, 1, &remote, 1, 0) ==
         static_cast<int64_t>(size);
}

uint64_t Reader::Word(uint64_t address) const {
  uint64_t word = 0;
  return TryCopy(address, &word, sizeof word) ? word : 0;
}

// The main thread's state is the last of a list that is linked both ways. glibc keeps what a
// pthread_t points to at the top of its thread's stack.
uint64_t Reader::StateOfStack(uint64_t pointer, uint64_t stack_end) const {
  uint64_t found = 0;
  uint64_t state = fields_.main_state;
  for (int i = 0; i < kLongestWalk && (state = Word(state)) != 0; ++i) {
    const uint64_t thread = Word(state + layout_->state_thread_id);
    if (thread <= pointer || thread >= stack_end) continue;
    found = state;
    stack_end = thread;
  }
  return found;
}

void Reader::ReadText(uint64_t text, std::span<char> out, bool keep_end) const {
  constexpr uint32_t kCompact = 1 << 5;
  constexpr uint32_t kAscii = 1 << 6;
  out[0] = '\0';
  if (Word(text + kTypeOffset) != fields_.text_type) return;
  const auto state = static_cast<uint32_t>(Word(text + kTextState));
  const uint32_t width = state >> 2 & 7;
  if ((state & kCompact) == 0 || width > 4) return;
  const bool ascii = (state & kAscii) != 0;
  const uint64_t data = text + (ascii ? layout_->ascii_text : layout_->other_text);
  const uint64_t length = Word(text + kSize);
  const uint64_t fitting = std::min<uint64_t>(length, (out.size() - 1) / (ascii ? 1 : 2));
  uint64_t i = keep_end ? length - fitting : 0;
  size_t size = 0;
  if (ascii) {
    if (TryCopy(data + i, out.data(), fitting)) size = fitting;
  } else {
    for (uint32_t point = 0;
         i < length && size + 4 < out.size() && TryCopy(data + i * width, &point, width); ++i) {
      size += EncodeUtf8(point, &out[size]);
    }
  }
  out[size] = '\0';
}

uint32_t Reader::LineOf(const Position& position) const {
  const uint64_t table = Word(position.code + layout_->lines);
  const uint64_t size = std::min<uint64_t>(Word(table + kSize), 1 << 20);
  std::array<uint8_t, 128> piece;
  uint64_t at = 0;
  const auto next = [&]() -> int {
    if (at >= size) return -1;
    if (at % piece.size() == 0 &&
        !TryCopy(table + kBytesData + at, piece.data(), std::min(piece.size(), size - at))) {
      return -1;
    }
    return piece[at++ % piece.size()];
  };
  const int32_t step = layout_->minor >= 11
                           ? StepInLocations(position.offset, next)
                           : StepInPairs(layout_->minor == 10, position.offset, next);
  return static_cast<uint32_t>(Word(position.code + layout_->first_line)) + step;
}

void Reader::ReadFrame(const Position& position, abi::ScriptFrame& frame) const {
  frame.line = LineOf(position);
  ReadText(Word(position.code + layout_->file), frame.file, /*keep_end=*/true);
  ReadText(Word(position.code + layout_->file + 8), frame.function);
}

size_t Reader::ReadFrames(uint64_t state, std::span<abi::ScriptFrame> frames) const {
  const auto read = [this](uint64_t address) { return Word(address); };
  size_t count = 0;
  uint64_t frame = CurrentFrame(*layout_, state, read);
  for (int i = 0; frame != 0 && count < frames.size() && i < kLongestWalk; ++i) {
    if (const Position at = PositionOf(*layout_, fields_.code_type, frame, read); at.code != 0) {
      ReadFrame(at, frames[count]);
      // The interpreter has frames of its own between the script's.
      if (frames[count].file[0] != '\0' && frames[count].line != 0 &&
          strncmp(frames[count].file, "<interpreter", 12) != 0) {
        ++count;
      }
    }
    frame = Word(frame + layout_->frame_caller);
  }
  return count;
}

uint64_t Reader::TracebackOf(uint64_t exception) const {
  return Word(exception + (layout_->minor >= 11 ? 40 : 32));
}

uint64_t Reader::HandledException(uint64_t state) const {
  constexpr int kTypeFlags = 168;
  constexpr uint64_t kIsException = 1 << 30;
  const uint64_t item = state == 0 ? 0 : Word(state + layout_->state_exception);
  const uint64_t value = Word(item + (layout_->minor >= 11 ? 0 : 8));
  return (Word(Word(value + kTypeOffset) + kTypeFlags) & kIsException) != 0 ? value : 0;
}

void Reader::ReadException(uint64_t exception, uint64_t traceback, abi::ExceptionRow& row) const {
  const uint64_t name = Word(Word(exception + kTypeOffset) + kTypeName);
  size_t length = 0;
  while (length + 1 < sizeof row.type && TryCopy(name + length, &row.type[length], 1) &&
         row.type[length] != '\0') {
    ++length;
  }
  row.type[length] = '\0';
  const uint64_t arguments = Word(exception + kExceptionArguments);
  ReadText(Word(arguments + kSize) == 1 ? Word(arguments + layout_->tuple_items) : 0, row.text);

  row.place = {};
  for (int i = 0; i < kLongestWalk && traceback != 0; ++i) {
    uint64_t frame = Word(traceback + kTracebackFrame);
    if (layout_->minor >= 11) frame = Word(frame + kObjectFrame);
    Position position =
        PositionOf(*layout_, fields_.code_type, frame, [this](uint64_t at) { return Word(at); });
    position.offset = static_cast<int32_t>(Word(traceback + kTracebackOffset));
    traceback = Word(traceback + kTracebackNext);
    if (position.code == 0) continue;
    abi::ScriptFrame place;
    ReadFrame(position, place);
    // Cython puts lines of its own sources there, under relative names.
    const auto is_foreign = [](std::string_view file) {
      return model::IsPythonLibrary(file) || file.ends_with(".pyx") || file.ends_with(".pxi");
    };
    if (!is_foreign(place.file) || row.place.line == 0 || is_foreign(row.place.file)) {
      row.place = place;
    }
  }
}

}  // namespace uctrace::recorder::python
