// Learns when and how one process ends.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "daemon/watch/oom_counter.h"
#include "daemon/watch/segment.h"
#include "model/dump.h"
#include "os/process_handle.h"

namespace uctrace::daemon {

model::TimeNs RealTime();

// Sets the exit code or the signal from a status as waitpid gives it.
void SetStatus(model::Death& death, int wait_status);

// Makes Death::order go on from an earlier daemon's.
void ContinueOrderOfDeaths(uint64_t last);

class DeathWatch {
 public:
  // `oom` may be null.
  DeathWatch(SharedSegment segment, os::ProcessHandle handle, std::shared_ptr<OomCounter> oom);

  int pidfd() const { return handle_.pidfd(); }

  // Its connection was closed at `time`. That is the moment of its death only if it is dying:
  // programs close descriptors.
  void NoteHangUp(model::TimeNs time);

  // Looks for a death that no hang-up has announced.
  void Check();
  // The part of Check that must be repeated because no descriptor announces it.
  void Poll();

  // What its parent learned.
  void NoteStatus(int wait_status);

  // Before any other call. If it is dead already, nobody knows since when, unless an earlier daemon
  // has left word.
  void CatchUp(const std::optional<model::Death>& recalled);

  bool dying() const { return dying_; }
  model::Death SoFar() const;  // What is known of it while dying().

  // Call it often while dying(). Answers once the process is gone and no more can be learned.
  std::optional<model::Death> TryConclude();

 private:
  bool IsEnding() const;
  void BeginDying(model::TimeNs time);

  SharedSegment segment_;
  os::ProcessHandle handle_;
  std::shared_ptr<OomCounter> oom_;
  bool dying_ = false;
  model::Death death_;
  std::optional<int> status_;
  os::Clock::time_point dying_since_;
};

}  // namespace uctrace::daemon
