// What a daemon asks of a judge: a helper that has the analysis, and runs as the job's owner.
#pragma once

#include "model/job_row.h"

namespace uctrace::model {

inline constexpr char kJudgeRole[] = "uctrace-judge";
inline constexpr size_t kLongestJudgeMessage = 256 << 20;

struct JudgeTask {
  enum class Kind : uint8_t {
    kLook,      // Ranks have waited for a while, or one has failed and others live on.
    kShare,     // The same on a node without rank 0: leave the tables in the work path.
    kUnshare,   // Take them away.
    kConclude,  // The node's ranks have ended.
    kCancel,    // Through the scheduler.
    kRebuild,   // Make rows of the dumps in `work_paths`.
  };
  Kind kind = Kind::kLook;
  std::string key;
  std::string launcher;
  TimeNs start_time = 0;
  std::vector<std::string> work_paths;  // The job's own first.
  std::vector<std::string> tables;      // Of the node's living ranks, as from store::Hold.
  bool has_failed_here = false;
  bool is_last_attempt = false;
  bool stands_by = false;  // It concludes only if the node of rank 0 is silent.
  std::string announced;   // The verdict, if any. Then a look is only for cancelling.
  bool may_cancel = false;
  int32_t speaker = 0;  // The process whose standard error gets a live verdict; 0 for none.
  bool told = false;    // That has had the verdict.
  bool sets_comment = false;
  int32_t cores_per_rank = 1;

  // How to reach this node's daemon and the others. `nodes` is a host list or file, or empty.
  std::string socket;
  std::string settings_file;
  std::string nodes;
  std::string authority;
  uint16_t port = 0;
};
UCTRACE_FIELDS(JudgeTask, kind, key, launcher, start_time, work_paths, tables, has_failed_here,
               is_last_attempt, stands_by, announced, may_cancel, speaker, told, sets_comment,
               cores_per_rank, socket, settings_file, nodes, authority, port)

struct Judgement {
  JobRows rows;             // Empty if nothing is certain yet.
  std::string json;         // Of a failure, as `diagnose` writes it.
  bool others_run = false;  // Ranks on other nodes have yet to end.
  bool told = false;        // The job's output has the verdict.
  bool cancel = false;      // It can never go on. For kCancel: the scheduler has taken the order.
  std::vector<std::string> warnings;
  DurationNs cpu = 0;  // What this took.
};
UCTRACE_FIELDS(Judgement, rows, json, others_run, told, cancel, warnings, cpu)

}  // namespace uctrace::model
