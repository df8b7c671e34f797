#include "symbols/unwinder.h"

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

// Returns why the frames end early, or nothing.
std::string AddFrames(const ThreadContext& thread, const std::vector<model::Module>& modules,
                      std::vector<model::Frame>& frames) {
  ProcessImage image(modules, thread.read);
  Stepper stepper(image);
  Registers registers = KnownRegisters(thread);
  bool interrupted = true;  // The frame stopped at its pc, instead of calling from before it.
  while (frames.size() < kMaxFrames) {
    const uint64_t pc = registers[kPc].value_or(0);
    if (pc == 0 && !interrupted) return "the stack is damaged: a return address is 0";
    // A handler returns to the start of this stub, which has called nothing.
    const bool signal_return = IsSignalReturn(image, pc);
    const bool called = !interrupted && !signal_return;
    const uint64_t instruction = called ? pc - 1 : pc;
    frames.push_back(
        {.pc = pc, .is_return_address = called, .module = FindModule(modules, instruction)});

    std::optional<Registers> caller;
    if (interrupted && image.IsOutsideCode(pc)) caller = CallerOfWildCall(image, registers);
    if (!caller) {
      const auto step = stepper.Step(registers, instruction);
      if (!step) return step.error().message;
      caller = *step;
    }
    if (!caller) return {};
    registers = *caller;
    interrupted = signal_return;
  }
  return "only the innermost " + std::to_string(kMaxFrames) + " frames are kept";
}

}  // namespace

model::Stack Unwind(const ThreadContext& thread, const std::vector<model::Module>& modules) {
  model::Stack stack{.tid = thread.tid};
  stack.cut_short = AddFrames(thread, modules, stack.frames);
  return stack;
}

}  // namespace uctrace::symbols
