// What the Xid errors of NVIDIA's driver mean, going by NVIDIA's catalogue of them.
#pragma once

#include <cstdint>
#include <string_view>

namespace uctrace::model {

// In the order of how much they explain.
enum class XidCause : uint8_t {
  kAftermath,    // It follows another error or a kill, or only informs.
  kUnclear,      // It may be any of the next three.
  kApplication,  // Usually. Bad hardware can cause any Xid.
  kDriver,       // Or the GPU's firmware.
  kHardware,
};

struct XidMeaning {
  XidCause cause = XidCause::kUnclear;
  std::string_view text;  // "the GPU has fallen off the bus"
};

XidMeaning MeaningOfXid(uint64_t xid);

std::string_view CauseText(XidCause cause);  // "points at the hardware"

}  // namespace uctrace::model
