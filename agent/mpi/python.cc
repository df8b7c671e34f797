#include "agent/mpi/python.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>

#include "agent/core/modules.h"
#include "agent/core/recording.h"
#include "recorder/digest.h"

namespace uctrace::agent::mpi::python {
namespace {

// Offsets in CPython's structs on 64-bit machines, from its headers. -1 where there is no such
// field.
struct Layout {
  const char* version;
  int16_t state_to_c_frame;
  int16_t to_frame;
  int16_t frame_code;
  int16_t frame_position;  // A pointer into `bytecode`; without that, an index in units of `unit`.
  int16_t bytecode;
  int16_t unit;
  int16_t file;  // The function's name follows it.
  int16_t first_line;
  int16_t ascii_text;
  int16_t other_text;
};

constexpr std::array<Layout, 6> kLayouts = {{
    {"3.9.", -1, 24, 32, 104, -1, 1, 104, 40, 48, 72},
    {"3.10.", -1, 24, 32, 96, -1, 2, 104, 40, 48, 72},
    {"3.11.", 56, 8, 32, 56, 184, 1, 112, 72, 48, 72},
    {"3.12.", 56, 0, 0, 56, 192, 1, 112, 68, 40, 56},
    {"3.13.", -1, 72, 0, 56, 200, 1, 112, 68, 40, 56},
    {"3.14.", -1, 72, 0, 56, 208, 1, 112, 68, 40, 56},
}};
constexpr int kTypeOffset = 8;
constexpr int kTextLength = 16;
constexpr int kTextState = 32;

Extent mpi4py;
const Layout* layout = nullptr;
uintptr_t code_type = 0;
uintptr_t text_type = 0;
uintptr_t (*thread_state)() = nullptr;
int (*line_at)(uintptr_t, int) = nullptr;

template <typename T = uintptr_t>
T Read(uintptr_t object, ptrdiff_t offset) {
  T value{};
  if (object != 0) memcpy(&value, reinterpret_cast<const char*>(object) + offset, sizeof value);
  return value;
}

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

uint32_t AddText(uintptr_t text) {
  constexpr uint32_t kCompact = 1 << 5;
  constexpr uint32_t kAscii = 1 << 6;
  if (Read(text, kTypeOffset) != text_type) return 0;
  const auto state = Read<uint32_t>(text, kTextState);
  if ((state & kCompact) == 0) return 0;
  const uint32_t width = state >> 2 & 7;
  const uintptr_t data = text + ((state & kAscii) != 0 ? layout->ascii_text : layout->other_text);
  char utf8[1024] = {};
  size_t size = 0;
  for (uintptr_t i = 0; i < Read(text, kTextLength) && size + 4 < sizeof utf8; ++i) {
    const uintptr_t at = data + i * width;
    const uint32_t point = width == 1   ? Read<uint8_t>(at, 0)
                           : width == 2 ? Read<uint16_t>(at, 0)
                                        : Read<uint32_t>(at, 0);
    size += EncodeUtf8(point, utf8 + size);
  }
  return AddString(utf8);
}

const Layout* FindLayout(const char* version, uintptr_t type_type) {
  // Free-threaded and reference-tracing builds have longer object headers.
  if (strstr(version, "free-threading") != nullptr || Read(code_type, kTypeOffset) != type_type) {
    return nullptr;
  }
  const auto* found = std::ranges::find_if(kLayouts, [&](const Layout& known) {
    return strncmp(version, known.version, strlen(known.version)) == 0;
  });
  return found == kLayouts.end() ? nullptr : found;
}

}  // namespace

bool Prepare() {
  Extent extension;
  const bool loaded = ForEachModule([&](const dl_phdr_info& module) {
    extension = ExtentOf(module);
    return strstr(module.dlpi_name, "/mpi4py/MPI.") != nullptr;
  });
  if (!loaded) return false;
  const auto find = [&](const char* name) {
    return FindFrom(reinterpret_cast<const void*>(extension.start), name);
  };
  auto* version = reinterpret_cast<const char* (*)()>(find("Py_GetVersion"));
  thread_state = reinterpret_cast<uintptr_t (*)()>(find("PyGILState_GetThisThreadState"));
  line_at = reinterpret_cast<int (*)(uintptr_t, int)>(find("PyCode_Addr2Line"));
  code_type = reinterpret_cast<uintptr_t>(find("PyCode_Type"));
  text_type = reinterpret_cast<uintptr_t>(find("PyUnicode_Type"));
  if (version != nullptr && thread_state != nullptr && line_at != nullptr && code_type != 0) {
    layout = FindLayout(version(), reinterpret_cast<uintptr_t>(find("PyType_Type")));
  }
  if (layout == nullptr) {
    SetFact("warning.python", "call sites lie in mpi4py: the lines of this Python cannot be read");
    return false;
  }
  mpi4py = extension;
  return true;
}

bool IsInMpi4py(const void* address) { return mpi4py.Contains(address); }

Position CurrentPosition() {
  uintptr_t holder = thread_state();
  if (layout->state_to_c_frame >= 0) holder = Read(holder, layout->state_to_c_frame);
  const uintptr_t frame = Read(holder, layout->to_frame);
  const uintptr_t code = Read(frame, layout->frame_code) & ~uintptr_t{3};  // 3.14 tags it.
  if (Read(code, kTypeOffset) != code_type) return {};
  if (layout->bytecode < 0)
    return {code, Read<int32_t>(frame, layout->frame_position) * layout->unit};
  return {code,
          static_cast<int32_t>(Read(frame, layout->frame_position) - code - layout->bytecode)};
}

uint64_t DigestOf(const Position& position) {
  using recorder::Mix;
  const uint64_t place = uint64_t{Read<uint32_t>(position.code, layout->first_line)} << 32 |
                         static_cast<uint32_t>(position.offset);
  return Mix(Mix(Mix(0, position.code), place), Read(position.code, layout->file));
}

abi::ScriptSiteRow Describe(const Position& position, uint32_t site) {
  return {site, AddText(Read(position.code, layout->file)),
          AddText(Read(position.code, layout->file + 8)),
          static_cast<uint32_t>(std::max(line_at(position.code, position.offset), 0))};
}

}  // namespace uctrace::agent::mpi::python
