// What `run` says on stderr about the jobs that its command has started.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "model/event.h"
#include "proto/daemon.pb.h"

namespace uctrace::cli {

struct RunContext {
  std::string id;
  std::filesystem::path work_path;
  model::TimeNs start_time = 0;
  bool inside_launcher = false;
  std::vector<std::string> warned;  // What was said before the command started.
};

// Both work in a child process with a deadline, so that neither a fault in the analysis nor a file
// system that hangs can take the job down or change its exit status.

// `complete` is false if dumps may have been written that `reply` does not know of.
void NoteSummary(const RunContext& run, const proto::EndRunReply& reply, bool complete);
void NoteStall(const RunContext& run, const proto::Stall& stall);

}  // namespace uctrace::cli
