// All that unwinding must know about the processor that this program was built for.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace uctrace::symbols::machine {

// Registers go by their DWARF numbers, as they do in libunwind.
#if defined(__x86_64__)

inline constexpr int kFramePointer = 6;
inline constexpr int kSp = 7;
inline constexpr int kPc = 16;
inline constexpr int kLink = -1;  // None: a call pushes its return address.

inline constexpr std::array<uint8_t, 2> kSystemCall = {0x0f, 0x05};

// mov $SYS_rt_sigreturn, %rax; syscall
inline constexpr std::array<uint8_t, 9> kSignalReturn = {0x48, 0xc7, 0xc0, 0x0f, 0,
                                                         0,    0,    0x0f, 0x05};

// Whether `code` ends in a call instruction.
inline bool EndsInCall(std::span<const uint8_t, 8> code) {
  if (code[8 - 5] == 0xe8) return true;
  for (size_t length = 2; length <= 7; ++length) {
    const uint8_t modrm = code[8 - length + 1];
    if (code[8 - length] != 0xff || (modrm >> 3 & 7) != 2) continue;
    const int mode = modrm >> 6;
    const bool indexed = mode != 3 && (modrm & 7) == 4;
    if (indexed && length == 2) continue;
    const int base = (indexed ? code[8 - length + 2] : modrm) & 7;
    const size_t displacement = mode == 1 ? 1 : (mode == 2 || (mode == 0 && base == 5)) ? 4 : 0;
    if (length == 2 + indexed + displacement) return true;
  }
  return false;
}

#elif defined(__aarch64__)

inline constexpr int kFramePointer = 29;
inline constexpr int kSp = 31;
inline constexpr int kPc = 32;
inline constexpr int kLink = 30;

inline constexpr std::array<uint8_t, 4> kSystemCall = {0x01, 0, 0, 0xd4};

// mov x8, #SYS_rt_sigreturn; svc #0
inline constexpr std::array<uint8_t, 8> kSignalReturn = {0x68, 0x11, 0x80, 0xd2, 0x01, 0, 0, 0xd4};

// bl or blr.
inline bool EndsInCall(std::span<const uint8_t, 8> code) {
  return (code[7] & 0xfc) == 0x94 || (code[7] == 0xd6 && code[6] == 0x3f);
}

#else
#error "unwinding needs x86-64 or aarch64"
#endif

}  // namespace uctrace::symbols::machine
