// The commands' answers about GPUs, as short lines that a test can spell out.
#pragma once

#include <gmock/gmock.h>

#include <string>
#include <vector>

#include "tests/gpu/rig.h"
#include "tests/support/ask.h"

namespace uctrace::test {

using Lines = std::vector<std::string>;

inline std::string On(const std::string& memory, const KnownGpu& gpu) {
  return memory + " " + gpu.uuid + " " + gpu.pci;
}

// As On gives it; "host"; "?" where it is null; "-" where it is absent.
inline std::string PlaceIn(const nlohmann::json& row, const std::string& prefix = "") {
  const auto memory = row.find(prefix + "memory");
  if (memory == row.end()) return "-";
  if (memory->is_null()) return "?";
  if (!row.contains(prefix + "gpu_uuid")) return *memory;
  return On(*memory, {row[prefix + "gpu_uuid"], row[prefix + "gpu_pci"]});
}

inline std::string Flow(int src, const std::string& from, const std::string& to, uint64_t messages,
                        uint64_t bytes) {
  return std::to_string(src) + ": " + from + " > " + to + ", " + std::to_string(messages) + " of " +
         std::to_string(bytes) + " B";
}

inline Lines Flows(const nlohmann::json& stats) {
  Lines flows;
  for (const nlohmann::json& row : stats.at("gpu_pairs")) {
    flows.push_back(Flow(row["src"], PlaceIn(row, "src_"), PlaceIn(row, "dst_"), row["messages"],
                         row["bytes"]));
  }
  return flows;
}

// "own place | other end" of one rank's events of a name, in order. "end of NAME" and "part of
// NAME" are as `events` prints them.
inline Lines Ends(const nlohmann::json& events, int rank, const std::string& name) {
  Lines ends;
  for (const nlohmann::json& event : events.at("events")) {
    std::string own = event["name"];
    if (event.contains("of"))
      own = (own == "part" ? "part of " : "end of ") + event.value("of", "");
    if (own == name && event["rank"] == rank) {
      ends.push_back(PlaceIn(event) + " | " + PlaceIn(event, "peer_"));
    }
  }
  return ends;
}

}  // namespace uctrace::test
