// What a diagnosis says. All of its text is safe to print.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/callers.h"
#include "analysis/link/links.h"

namespace uctrace::analysis {

enum class FindingKind : uint8_t {
  // Verdicts. Where two fit, the earlier wins.
  kUnreachable,
  kMpiError,
  kCrash,
  kEarlyExit,
  kCollectiveMismatch,
  kDeadlock,
  kAbsentRank,
  kKilled,
  kErrorExit,
  kInconclusive,
  kHealthy,
  // These never change the verdict.
  kHandledError,
  kCollectiveDiffers,
  kLateRank,
  kSerialization,
  kSlowTransport,
  kSharedCore,
  kBacklog,
  kUnmatchedMessage,
  kHandleLeak,
  kSettingsDiffer,
  kUcxUnused,
  kGpuError,
  kGpuStaging,
  kDistantAdapter,
  kIdleGpu,
  kLauncherMismatch,
  kHotCall,
  kTypeMismatch,
  kSlowdown,
  kUnsafeSend,
};

std::string_view Name(FindingKind kind);   // "absent-rank". Scripts depend on these.
std::string_view Title(FindingKind kind);  // "Absent rank"

// One fact about one process. Any of the texts may be empty. Views group those that are alike.
struct Evidence {
  ProcessIndex process = 0;
  std::string call;             // "MPI_Send"
  std::string detail;           // "4.0 MiB to rank 1, tag 0"
  std::string site;             // "halo.c:17"
  std::string note;             // "waiting for rank 1"
  std::vector<Caller> callers;  // Above the site, if a stack was recorded.
  std::vector<Caller> callees;  // Beneath it, innermost first: libraries and error routines.
};

// Lines that a process printed. The others printed the same, but for numbers.
struct Quote {
  std::vector<ProcessIndex> processes;
  std::vector<std::string> lines;  // Of the first of them.
};

struct Finding {
  FindingKind kind = FindingKind::kInconclusive;
  std::vector<ProcessIndex> culprits;  // Not their victims. In ascending order.
  std::string summary;  // Follows the title and a colon: "ranks 0 and 1 wait for each other."
  std::vector<Evidence> evidence;  // The most telling first.
  std::vector<std::string> notes;  // Sentences: further facts, and what is in doubt.
  std::string advice;
  std::vector<Quote> output;  // The culprit's first.
  std::vector<model::RankRange> unrecorded_culprits;
  std::vector<std::string> silent_hosts;  // Where those ran.
  model::TimeNs moment = 0;               // Of a slowdown.
};

}  // namespace uctrace::analysis
