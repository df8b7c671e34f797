// One frame's registers to its caller's, through libunwind's remote interface.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "model/result.h"
#include "symbols/machine.h"
#include "symbols/process_image.h"

struct unw_addr_space;

namespace uctrace::symbols {

using Registers = std::array<std::optional<uint64_t>, machine::kPc + 1>;

// Follows unwind tables only. libunwind's fallback, the chain of frame pointers, invents callers in
// optimised code.
class Stepper {
 public:
  explicit Stepper(ProcessImage& image);
  ~Stepper();
  Stepper(const Stepper&) = delete;
  Stepper& operator=(const Stepper&) = delete;

  // `instruction` stands in for the frame's pc: for a return address it lies inside the call.
  // std::nullopt means that this is the thread's outermost frame.
  Result<std::optional<Registers>> Step(const Registers& frame, uint64_t instruction);

  // Where the function around `instruction` begins; 0 if that is not known.
  uint64_t FunctionStart(uint64_t instruction);

 private:
  ProcessImage& image_;
  unw_addr_space* space_;
};

}  // namespace uctrace::symbols
