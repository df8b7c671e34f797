// Places in a process's code: modules, frames, stacks.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/shared.h"

namespace uctrace::model {

struct Module {
  std::string path;
  std::string build_id;  // Hexadecimal; empty if it has none.
  uint64_t bias = 0;     // Run-time address minus ELF address.
  uint64_t start = 0;
  uint64_t end = 0;
};

struct SourceLocation {
  std::string function;  // Demangled. Each field is empty or 0 where unknown.
  std::string file;
  uint32_t line = 0;

  bool operator==(const SourceLocation&) const = default;
};

struct Frame {
  uint64_t pc = 0;                // 0 for a line of a script.
  bool is_return_address = true;  // Then the call lies at pc - 1.
  int32_t module = -1;            // Indexes Process::modules.
  // Innermost first; all but the last were inlined. Empty if unresolved.
  SharedList<SourceLocation> locations;
};

struct Stack {
  int32_t tid = 0;
  std::string thread_name;
  std::vector<Frame> frames;  // Innermost first.
  std::string cut_short;      // Why it ends before the outermost frame; empty if it does not.
  // Of a living thread that slept: "reading standard input"; empty if that is not known.
  std::string blocked_on;
  int32_t lock_holder = 0;  // The pid that held the file lock which it waited for.
  // Of a living thread in a polling loop: the share of its time that went to the program's own
  // code.
  std::optional<uint32_t> work_percent;
};

}  // namespace uctrace::model
