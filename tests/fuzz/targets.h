// The parsers of untrusted bytes, as libFuzzer and the replay test call them.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace uctrace::fuzz {

struct Target {
  // True if the parser accepted the input. Throws if what it made of it breaks a promise.
  bool (*run)(std::string_view input);
  // Inputs that it accepts.
  std::vector<std::string> (*seeds)();
};

extern const Target kSegment;
extern const Target kDump;
extern const Target kRegistration;

// The event directories of a real job, by rank.
std::vector<std::filesystem::path> FixtureDumps(const std::string& name = "format-1.2");

}  // namespace uctrace::fuzz
