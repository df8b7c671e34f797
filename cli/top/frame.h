// What `top` shows of one instant.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "cli/print/output.h"
#include "cli/top/meter.h"

namespace uctrace::cli {

enum class TopOrder : uint8_t { kRank, kAge, kRate };
inline constexpr std::array<std::string_view, 3> kTopOrderNames = {"rank", "age", "rate"};

void Sort(std::vector<MeteredProcess>& processes, TopOrder order);

// All lines are printable.
struct TopFrame {
  std::vector<std::string> summary;
  std::vector<std::string> table;  // Its heading, and a line for each process.
};

TopFrame FrameOf(const std::vector<MeteredProcess>& processes);

void WriteFrame(const std::vector<MeteredProcess>& processes,
                const std::vector<model::Problem>& problems, Output& out);

}  // namespace uctrace::cli
