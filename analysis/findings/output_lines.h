// Finds an error message in the end of a program's output.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace uctrace::analysis {

enum class Tone : uint8_t {
  kPlain,
  kTrouble,  // "cannot open", "diverged".
  kError,    // "ERROR:", "Fatal", "Assertion".
};

// All of it is safe to print.
struct Excerpt {
  Tone tone = Tone::kPlain;
  std::vector<std::string> lines;  // The message and what follows it, or else the last few.
  std::string message;             // The one line that says most.
};

// Leaves out rules, blank lines, backtraces, and MPI's notices of an abort.
Excerpt ExcerptOf(std::string_view untrusted);

}  // namespace uctrace::analysis
