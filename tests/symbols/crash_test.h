// Lets victim.cc crash, and reads what it left.
#pragma once

#include <gtest/gtest.h>

#include <cstring>
#include <filesystem>
#include <string>
#include <vector>

#include "model/process.h"
#include "symbols/unwinder.h"
#include "tests/support/command.h"
#include "tests/support/files.h"
#include "tests/support/product.h"

namespace uctrace::symbols {

// A line of victim.cc as Places() shows it.
inline std::string At(const std::string& function, const std::string& marker) {
  const int line = test::MarkedLine("tests/symbols/victim.cc", marker);
  return function + " victim.cc:" + std::to_string(line);
}

class CrashTest : public testing::Test {
 protected:
  // Copies a build of the victim to binary_.
  void Install(const std::string& build) {
    std::filesystem::remove(binary_);
    std::filesystem::copy_file(test::TestProgram("victim_" + build), binary_);
  }

  // Runs binary_, and fills in thread_ and process_'s modules.
  void Crash(const std::string& how) {
    const test::Outcome end = test::RunCommand(
        {"prlimit", "--core=0", "--stack=1048576", binary_, how}, {.directory = scratch_.path()});
    ASSERT_NE(end.signal, 0) << end;
    const std::string registers = test::ReadFile(scratch_ / "registers");
    std::memcpy(thread_.registers.data(), registers.data(), registers.size());
    window_ = test::ReadFile(scratch_ / "stack");
    std::memcpy(&window_start_, window_.data(), sizeof window_start_);
    window_.erase(0, sizeof window_start_);
    thread_.read = [this](uint64_t address, std::span<std::byte> out) {
      const uint64_t offset = address - window_start_;
      if (offset > window_.size() || out.size() > window_.size() - offset) return false;
      std::memcpy(out.data(), window_.data() + offset, out.size());
      return true;
    };
    process_ = {};
    AddMappedModules(test::ReadFile(scratch_ / "maps"), process_.modules);
  }

  void UnwindStack() { process_.dump.stacks = {Unwind(thread_, process_.modules)}; }
  const model::Stack& stack() const { return process_.dump.stacks.at(0); }

  // "function file:line" for each known place in the victim, innermost first. The C library's
  // frames depend on its version and on whether its debug files are installed.
  std::vector<std::string> Places() const {
    std::vector<std::string> places;
    for (const model::Frame& frame : stack().frames) {
      if (frame.module < 0 || process_.modules[frame.module].path != binary_) continue;
      for (const model::SourceLocation& location : frame.locations) {
        std::string place = location.function;
        if (location.line != 0) {
          place += " " + std::filesystem::path(location.file).filename().string() + ":" +
                   std::to_string(location.line);
        }
        places.push_back(place);
      }
    }
    return places;
  }

  // The places of Crash("fault").
  static std::vector<std::string> FaultPlaces() {
    return {At("victim::Store(int)", "store"), At("victim::Fault(int)", "fault"),
            At(kCrash, "crash-fault"), At("main", "main"), "_start"};
  }

  static constexpr char kCrash[] = "victim::Crash(char const*)";

  test::ScratchDirectory scratch_;
  const std::filesystem::path binary_ = scratch_ / "my app";
  ThreadContext thread_;
  std::string window_;
  uint64_t window_start_ = 0;
  model::Process process_;
};

}  // namespace uctrace::symbols
