#include "model/xid.h"

#include <array>
#include <utility>

namespace uctrace::model {

XidMeaning MeaningOfXid(uint64_t xid) {
  using enum XidCause;
  static constexpr auto kKnown = std::to_array<std::pair<uint64_t, XidMeaning>>({
      {8, {kUnclear, "the GPU stopped making progress"}},
      {13, {kApplication, "a kernel raised an exception, as for an index out of range"}},
      {31, {kApplication, "a kernel or copy used an illegal address"}},
      {32, {kHardware, "commands were corrupted on their way to the GPU"}},
      {38, {kDriver, "the driver's firmware failed"}},
      {43, {kApplication, "the GPU gave up a process's work after a fault in it"}},
      {45, {kAftermath, "the driver cleared a process's work away, after a kill or an error"}},
      {48, {kHardware, "its memory had a double-bit error, which ECC cannot correct"}},
      {61, {kDriver, "a microcontroller of the GPU hit a breakpoint"}},
      {62, {kDriver, "a microcontroller of the GPU halted"}},
      {63, {kAftermath, "a bad part of its memory was marked to be taken out of use"}},
      {64, {kHardware, "a bad part of its memory could not be taken out of use"}},
      {69, {kUnclear, "its compute engine got an illegal command"}},
      {74, {kHardware, "an NVLink failed"}},
      {79, {kHardware, "the GPU has fallen off the bus"}},
      {92, {kAftermath, "ECC corrects single-bit errors at a high rate"}},
      {94, {kHardware, "its memory had an uncorrectable error, which hit one process"}},
      {95, {kHardware, "its memory had an uncorrectable error, which hit all its processes"}},
      {109, {kUnclear, "a switch between contexts timed out"}},
      {119, {kDriver, "the GPU's system processor (GSP) did not answer"}},
      {120, {kDriver, "the GPU's system processor (GSP) failed"}},
      {121, {kAftermath, "an error on the link to the CPU was corrected"}},
      {140, {kHardware, "its memory had an uncorrectable error that the driver could not handle"}},
      {154, {kAftermath, "the driver says which recovery another error calls for"}},
  });
  for (const auto& [number, meaning] : kKnown) {
    if (number == xid) return meaning;
  }
  return {kUnclear, "see NVIDIA's catalogue of Xid errors"};
}

std::string_view CauseText(XidCause cause) {
  constexpr auto kTexts = std::to_array<std::string_view>(
      {"is no cause of failure by itself", "may come from the application, driver or hardware",
       "points at the application", "points at the driver or firmware", "points at the hardware"});
  return kTexts.at(static_cast<size_t>(cause));
}

}  // namespace uctrace::model
