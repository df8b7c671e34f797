#include "symbols/unwinder.h"

#include <algorithm>
#include <cstring>
#include <optional>
#include <string>

#include "symbols/machine.h"
#include "symbols/process_image.h"
#include "symbols/stepper.h"

namespace uctrace::symbols {
namespace {

using machine::kPc;
using machine::kSp;

bool IsSignalReturn(ProcessImage& image, uint64_t pc) {
  std::array<uint8_t, machine::kSignalReturn.size()> code{};
  return image.ReadStatic(pc, std::as_writable_bytes(std::span(code))) &&
         code == machine::kSignalReturn;
}

bool FollowsCall(ProcessImage& image, uint64_t address) {
  std::array<uint8_t, 8> code{};
  return !image.IsOutsideCode(address - 1) &&
         image.ReadStatic(address - code.size(), std::as_writable_bytes(std::span(code))) &&
         machine::EndsInCall(code);
}

// After a call through a null or wild pointer nothing has run yet, so the return address is still
// where the call left it.
std::optional<Registers> CallerOfWildCall(ProcessImage& image, Registers registers) {
  uint64_t address = 0;
  if constexpr (machine::kLink >= 0) {
    address = registers.at(machine::kLink).value_or(0);
  } else {
    const uint64_t sp = registers[kSp].value_or(0);
    if (!image.ReadCaptured(sp, std::as_writable_bytes(std::span(&address, 1)))) return {};
    registers[kSp] = sp + sizeof address;
  }
  if (!FollowsCall(image, address)) return {};
  registers[kPc] = address;
  return registers;
}

Registers KnownRegisters(const ThreadContext& thread) {
  Registers registers;
  for (size_t number = 0; number < registers.size(); ++number) {
    if (thread.known_registers >> number & 1) registers[number] = thread.registers[number];
  }
  return registers;
}

#if defined(__x86_64__)

// What the function's prologue takes off the stack pointer. Its frame is at least that large.
uint64_t FixedFrameSize(ProcessImage& image, uint64_t start, uint64_t instruction) {
  std::array<uint8_t, 48> code{};
  if (!image.ReadStatic(start, std::as_writable_bytes(std::span(code)))) return 0;
  for (size_t i = 0; i + 7 <= code.size() && start + i < instruction; ++i) {
    if (code[i] != 0x48 || code[i + 2] != 0xec) continue;  // sub $N, %rsp
    uint32_t size = code[i + 3];
    if (code[i + 1] == 0x81) std::memcpy(&size, &code[i + 3], sizeof size);
    if (code[i + 1] == 0x81 || (code[i + 1] == 0x83 && size < 128)) return size;
  }
  return 0;
}

// False if the call before `address` is a direct one to some other function than a linker's stub.
bool MayHaveCalled(ProcessImage& image, uint64_t address, uint64_t start) {
  std::array<uint8_t, 8> code{};
  const auto read = [&](uint64_t at) {
    return image.ReadStatic(at, std::as_writable_bytes(std::span(code)));
  };
  if (!read(address - 5) || code[0] != 0xe8) return true;
  int32_t distance = 0;
  std::memcpy(&distance, &code[1], sizeof distance);
  if (address + distance == start) return true;
  constexpr std::array<uint8_t, 2> kIndirectJump = {0xff, 0x25};
  return read(address + distance) && !std::ranges::search(code, kIndirectJump).empty();
}

#else

uint64_t FixedFrameSize(ProcessImage& /*image*/, uint64_t /*start*/, uint64_t /*instruction*/) {
  return 0;
}
bool MayHaveCalled(ProcessImage& /*image*/, uint64_t /*address*/, uint64_t /*start*/) {
  return true;
}

#endif

class Walker {
 public:
  Walker(const ThreadContext& thread, const std::vector<model::Module>& modules)
      : modules_(modules), image_(modules, thread.read), stepper_(image_) {}

  // `interrupted` says that the first frame stopped at its pc, instead of calling from before it.
  // Returns why the frames end early, or nothing.
  std::string AddFrames(Registers registers, bool interrupted, std::vector<model::Frame>& frames) {
    while (frames.size() < kMaxFrames) {
      const uint64_t pc = registers[kPc].value_or(0);
      if (pc == 0 && !interrupted) return "the stack is damaged: a return address is 0";
      // A handler returns to the start of this stub, which has called nothing.
      const bool signal_return = IsSignalReturn(image_, pc);
      const bool called = !interrupted && !signal_return;
      const uint64_t instruction = called ? pc - 1 : pc;
      frames.push_back(
          {.pc = pc, .is_return_address = called, .module = FindModule(modules_, instruction)});

      std::optional<Registers> caller;
      if (interrupted && image_.IsOutsideCode(pc)) caller = CallerOfWildCall(image_, registers);
      if (!caller) {
        const auto step = stepper_.Step(registers, instruction);
        if (!step)
          return TryWithFoundFrame(registers, instruction, frames) ? "" : step.error().message;
        caller = *step;
      }
      if (!caller) return {};
      registers = *caller;
      interrupted = signal_return;
    }
    return "only the innermost " + std::to_string(kMaxFrames) + " frames are kept";
  }

 private:
  // The kernel does not show the frame pointer of a sleeping thread, and unoptimised code needs it.
  // It points just below the return address, so this looks for one that the function may have,
  // and from which the rest of the stack unwinds to its end.
  bool TryWithFoundFrame(Registers registers, uint64_t instruction,
                         std::vector<model::Frame>& frames) {
    constexpr int kMostAttempts = 16;
    const uint64_t start = stepper_.FunctionStart(instruction);
    if (registers[machine::kFramePointer] || !registers[kSp] || start == 0) return false;
    uint64_t slot = *registers[kSp] + FixedFrameSize(image_, start, instruction);
    for (uint64_t address = 0;
         attempts_ < kMostAttempts &&
         image_.ReadCaptured(slot + sizeof slot, std::as_writable_bytes(std::span(&address, 1)));
         slot += sizeof slot) {
      if (FindModule(modules_, address - 1) < 0 || !FollowsCall(image_, address) ||
          !MayHaveCalled(image_, address, start)) {
        continue;
      }
      ++attempts_;
      registers[machine::kFramePointer] = slot;
      const auto caller = stepper_.Step(registers, instruction);
      const size_t known = frames.size();
      if (caller && *caller && AddFrames(**caller, /*interrupted=*/false, frames).empty())
        return true;
      frames.resize(known);
    }
    return false;
  }

  const std::vector<model::Module>& modules_;
  ProcessImage image_;
  Stepper stepper_;
  int attempts_ = 0;
};

}  // namespace

model::Stack Unwind(const ThreadContext& thread, const std::vector<model::Module>& modules) {
  model::Stack stack{.tid = thread.tid};
  stack.cut_short =
      Walker(thread, modules).AddFrames(KnownRegisters(thread), /*interrupted=*/true, stack.frames);
  return stack;
}

}  // namespace uctrace::symbols
