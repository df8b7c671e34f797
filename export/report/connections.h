// What ties single rows of different processes together. Rows are numbered through all processes.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "analysis/clocks/clocks.h"
#include "export/report/setting.h"

namespace uctrace::exports::report {

using RowPair = std::pair<uint32_t, uint32_t>;

// Each vector is sorted.
struct Connections {
  std::vector<RowPair> messages;  // A send, and the end of its receive.
  // A call, and a send or another member's collective that began while the call was waiting for it.
  std::vector<RowPair> waits;
};

// A wait that is shorter than the error between two `clocks` is left out.
Connections Connect(const Setting& setting, const std::vector<ProcessData>& processes,
                    const analysis::Clocks& clocks);

}  // namespace uctrace::exports::report
